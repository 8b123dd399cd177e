"""The programs that stand for a trainer's loop call hooks in the order in which the trainer does."""

import re

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader

from torchlint.knowledge.tables import read_text

pytestmark = pytest.mark.filterwarnings("ignore")


class Anything:
    def __getattr__(self, name):
        return lambda *arguments, **keywords: self

    __call__ = __getattr__


def hooks_of(program, entry, *arguments, defined):
    """Run the program as plain Python, for one epoch of one batch."""
    called = []

    def hook(holder, name, *given, **keywords):
        called.append((holder, name))
        return Anything()

    text = read_text(f"{program}_program.txt")
    scope = dict.fromkeys(re.findall(r"(?<![.\w])([a-z_]+)\(", text), lambda *given: Anything())
    scope |= {"range": range, "enumerate": enumerate, "hook": hook, "batches": lambda: [{}]}
    scope["defines"] = lambda holder, name: name in defined
    exec(text, scope)
    scope[entry](*arguments)
    return called


def spy(base, kind, names, log):
    def spying(name):
        def hook(self, *arguments, **keywords):
            log.append((kind, name))
            return getattr(base, name)(self, *arguments, **keywords)

        return hook

    return type("Spy", (base,), {name: spying(name) for holder, name in names if holder == kind})


def test_lightning(lightning):
    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(4, 1)

        def training_step(self, batch, index):
            return self.layer(batch).sum()

        def validation_step(self, batch, index):
            return None

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters())

    defined = ("validation_step", "on_validation_model_eval", "transfer_batch_to_device")
    ours, real = hooks_of("lightning", "fit", None, "module", ["callback"], 1, defined=defined), []
    ours = [each for each in ours if each[0] == "callback" or hasattr(Model, each[1])]
    silent = ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary")
    trainer = lightning.Trainer(
        accelerator="cpu",
        max_epochs=1,
        num_sanity_val_steps=0,
        callbacks=[spy(lightning.Callback, "callback", ours, real)()],
        **dict.fromkeys(silent, False),
    )
    loader = DataLoader(torch.ones(1, 4))
    trainer.fit(spy(Model, "module", ours, real)(), loader, loader)
    assert ours == real


def test_the_hugging_face_trainer(transformers):
    class Model(nn.Linear):
        def forward(self, x, labels=None):
            return {"loss": super().forward(x).sum()}

    defined = ("compute_loss",)
    ours = hooks_of("transformers", "train", "trainer", Anything(), ["callback"], 1, True, defined=defined)
    real, data = [], [{"x": torch.ones(4), "labels": torch.ones(1)}]
    settings = transformers.TrainingArguments(
        "out", num_train_epochs=1, eval_strategy="epoch", save_strategy="no", use_cpu=True, report_to=[]
    )
    callback = spy(transformers.TrainerCallback, "callback", ours, real)()
    trainer = spy(transformers.Trainer, "trainer", ours, real)
    trainer(Model(4, 1), settings, train_dataset=data, eval_dataset=data, callbacks=[callback]).train()
    assert ours == real


def test_ignite():
    ignite = pytest.importorskip("ignite.engine")
    ours, real = [], []
    scope = {"fire": lambda engine, moment: ours.append(moment)}
    exec(read_text("ignite_program.txt"), scope)
    scope["run"](None, lambda engine, batch: ours.append(batch), [1, 2], 2)
    engine = ignite.Engine(lambda engine, batch: real.append(batch))
    for moment in {each for each in ours if isinstance(each, str)}:
        engine.add_event_handler(getattr(ignite.Events, moment), lambda _, name: real.append(name), moment)
    engine.run([1, 2], max_epochs=2)
    assert ours == real
