"""What the CPU cannot judge: CUDA, several processes, and what must stay unknown."""

from textwrap import dedent

import pytest

from torchlint import Settings, summarize_paths

HEADER = """\
import argparse
import torch
import torch.nn.functional as F
import vendor
from torch import nn

parser = argparse.ArgumentParser()
parser.add_argument("--batch-size", type=int, default=256)
parser.add_argument("--width", type=int, required=True)
args = parser.parse_args()
model = nn.Sequential(nn.Linear(256, 256), nn.Dropout(), nn.ReLU(), nn.Linear(256, 256))
"""
LOOP = """
optimizer = {optimizer}
for step in range(3):
    optimizer.zero_grad()
    x = {input}
    {loss}.backward()
    optimizer.step()
"""
PLAIN = {
    "optimizer": "torch.optim.Adam(model.parameters())",
    "input": "torch.randn(args.batch_size, 256)",
    "loss": "model(x).mean()",
}
PARAMETERS, UNIT = 2 * 257 * 256, 4 * 256 * 256
"""`UNIT` is the bytes of a batch."""


@pytest.fixture
def summary(tmp_path):
    def of(before="", settings=None, **parts):
        (script := tmp_path / "train.py").write_text(HEADER + dedent(before) + LOOP.format(**PLAIN | parts))
        return summarize_paths(script, Settings(**settings or {}))[-1]

    return of


def test_on_cuda_a_dropout_mask_is_of_bytes_and_the_data_on_the_host_is_left_out(summary):
    large = {"with_args": "--batch-size 25600"}
    on_cpu = summary(settings=large)
    on_gpu = summary(
        "model.cuda()\nrows = torch.randn(10**6, 256)", large, input="rows[: args.batch_size].cuda()"
    )
    assert (on_cpu.device, on_gpu.device) == ("cpu", "cuda")
    assert on_gpu.peak_bytes == pytest.approx(on_cpu.peak_bytes - 75 * UNIT, rel=0.005)


def test_on_cuda_the_optimizer_takes_all_parameters_at_once(summary):
    before = "device = 'cuda' if torch.cuda.is_available() else 'cpu'\nmodel.to(device)"
    found = summary(
        before, {"with_args": "--batch-size 1"}, input="torch.randn(args.batch_size, 256).to(device)"
    )
    assert found.parts["temporaries"] == 4 * PARAMETERS
    assert found.phase == "optimizer's step"


def test_ddp_keeps_a_second_copy_of_the_gradients(summary):
    wrapped = "model = nn.parallel.DistributedDataParallel(model.cuda(), device_ids=[0]{})"
    plain, shared = (summary(wrapped.format(more)) for more in ("", ", gradient_as_bucket_view=True"))
    assert plain.peak_bytes - shared.peak_bytes == 4 * PARAMETERS
    assert plain.parameters == PARAMETERS


def test_fsdp_shares_out_the_state_once_the_processes_are_known(summary):
    before = """
        from torch.distributed.fsdp import fully_shard
        model = nn.Sequential(*[nn.Linear(256, 256, bias=False) for _ in range(40)]).cuda()
        for layer in model:
            fully_shard(layer)
        fully_shard(model)
    """
    assert "--world-size" in summary(before).unknown[0].reason
    parts = summary(before, {"world_size": 8}).parts
    assert parts["optimizer state"] == 2 * 40 * UNIT // 8
    assert parts["weights"] <= 40 * UNIT // 8 + 2 * UNIT


def test_the_model_of_the_last_fold_is_freed(summary):
    trial = """
        def trial():
            other = nn.Linear(256, 256)
            other(torch.randn(1, 256)).sum().backward()
        trial()
    """
    assert summary(trial).peak_bytes == summary().peak_bytes


def test_lightning_has_its_loader_and_its_precision(tmp_path):
    script = """
        import lightning, torch
        class Task(lightning.LightningModule):
            def __init__(self, width=64):
                super().__init__()
                self.save_hyperparameters()
                self.net = torch.nn.Sequential(torch.nn.Linear(8, self.hparams.width), torch.nn.Tanh())
            def training_step(self, batch, index):
                return self.net(batch[0]).mean()
            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters(), 0.1)
        rows = torch.utils.data.TensorDataset(torch.randn(9000, 8))
        lightning.Trainer(precision="{}").fit(Task(), torch.utils.data.DataLoader(rows, batch_size=4096))
    """
    found = []
    for precision in ("32-true", "bf16-mixed"):
        (tmp_path / "train.py").write_text(dedent(script).format(precision))
        found += summarize_paths(tmp_path, Settings())
    assert [(each.model, each.parameters, each.batch) for each in found] == [("Task", 576, 4096)] * 2
    assert found[1].peak_bytes < 0.6 * found[0].peak_bytes


@pytest.mark.parametrize(
    ("before", "parts", "named"),
    [
        ("", {"input": "vendor.batch()"}, "--input-shape"),
        ("", {"input": "torch.randn(args.width, 256)"}, "--with-args"),
        ("", {"loss": "vendor.loss(model(x))"}, "`vendor.loss(model(x))` is not described"),
        ("", {"loss": "torch.fft.fft(model(x)).abs().mean()"}, "fft"),
        ("", {"loss": "model(x)[vendor.mask() > 0].mean()"}, "vendor.mask()"),
        ("", {"optimizer": "vendor.Lion(model.parameters(), lr=1)"}, "optimizer"),
        ("", {"loss": "model(model(x) if args.width > 3 else x).mean()"}, "`width`"),
        ("def run(x):\n    for _ in range(args.width):\n        x = model(x)\n    return x",
         {"loss": "run(x).mean()"}, "`width`"),
        ("", {"input": "torch.randn(8, 255)"}, "torch raises"),
    ],
)  # fmt: skip
def test_an_unknown_peak_is_named_and_left_out(summary, before, parts, named):
    found = summary(before, {"gpu_memory": "1GB"}, **parts)
    assert (found.parameters, found.peak_bytes, found.parts, found.fit) == (PARAMETERS, None, None, None)
    assert any(named in each.reason for each in found.unknown), found.unknown


@pytest.mark.parametrize(
    "before",
    [
        "model.append(nn.Linear(256, args.width))",
        "model.append(vendor.Head())",
        "vendor.add_adapters(model)",
        "if args.width > 3:\n    model.append(nn.Linear(256, 256))",
        "for _ in range(args.width):\n    model.append(nn.Linear(256, 256))",
        "nn.utils.weight_norm(model[0])",
        "model[0].weight = nn.Parameter(vendor.weights())",
    ],
)
def test_a_count_that_is_not_known_is_no_number(summary, before):
    found = summary(before)
    assert (found.parameters, found.trainable, found.peak_bytes) == (None, None, None)
    assert found.unknown


def test_what_an_unknown_test_freezes_is_not_counted_either_way(summary):
    found = summary("model[0].weight.requires_grad = args.width > 3")
    assert (found.parameters, found.trainable) == (PARAMETERS, None)


def test_what_is_named_can_be_given(summary):
    plain = summary().peak_bytes
    assert (
        summary(settings={"with_args": "--width 256"}, input="torch.randn(args.width, 256)").peak_bytes
        == plain
    )
    given = summary(settings={"input_shape": "256,256"}, input="vendor.batch()")
    assert (given.peak_bytes, given.layers[0].output) == (plain, (256, 256))
    assert (
        summary(settings={"input_shape": "64,256"}).peak_bytes
        == summary(settings={"with_args": "--batch-size 64"}).peak_bytes
    )


@pytest.mark.parametrize("batch", ["args.batch_size", "256"])
def test_the_largest_batch_fits_and_the_next_does_not(summary, batch):
    settings = {"gpu_memory": "200MB"}
    largest = summary(settings=settings, input=f"torch.randn({batch}, 256)").fit.largest_batch
    verdicts = [
        summary(settings=settings, input=f"torch.randn({largest + more}, 256)").fit.verdict for more in (0, 1)
    ]
    assert verdicts == ["fits", "tight"]


def test_a_remedy_saves_what_the_script_would_with_it(summary):
    found = summary(settings={"gpu_memory": "1GB"})
    remedies = {each.name: each.peak_bytes for each in found.fit.remedies}
    assert (
        remedies["SGD with momentum"]
        == summary(optimizer="torch.optim.SGD(model.parameters(), 1, 0.9)").peak_bytes
    )


def test_torchvisions_resnet_with_a_new_head(summary):
    before = """
        import torchvision
        model = torchvision.models.resnet18()
        model.fc = nn.Linear(model.fc.in_features, 10)
    """
    found = summary(before, input="torch.randn(2, 3, 64, 64)")
    assert (found.model, found.parameters, found.unknown) == ("ResNet", 11_181_642, ())
