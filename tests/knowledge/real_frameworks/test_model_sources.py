"""The state in which libraries hand out a model, and in which profilers leave one."""

import importlib

import pytest
import torch
from torch import nn

from torchlint.knowledge.frameworks import FAMILIES, MODELS, is_foreign

pytestmark = pytest.mark.filterwarnings("ignore")


def starts_training(package, name):
    return MODELS[package, name].effect == "train"


def test_the_modes_of_a_transformers_model(transformers):
    sizes = ("vocab_size", "hidden_size", "num_hidden_layers", "num_attention_heads", "intermediate_size")
    built = transformers.AutoModel.from_config(transformers.BertConfig(**dict.fromkeys(sizes, 2)))
    built.save_pretrained("tiny")
    loaded = transformers.AutoModel.from_pretrained("tiny")
    assert built.training is starts_training("transformers", "from_config")
    assert loaded.training is starts_training("transformers", "from_pretrained")
    assert {(each.device.type, each.requires_grad) for each in loaded.parameters()} == {("cpu", True)}


def test_the_modes_of_a_diffusers_model():
    model_class = pytest.importorskip("diffusers").AutoencoderKL
    built = model_class.from_config({"block_out_channels": [2], "norm_num_groups": 1})
    built.save_pretrained("tiny")
    assert built.training is starts_training("diffusers", "from_config")
    assert model_class.from_pretrained("tiny").training is starts_training("diffusers", "from_pretrained")


def test_each_member_of_a_family_drops_out_by_default(transformers):
    from transformers.models.auto.configuration_auto import CONFIG_MAPPING, CONFIG_MAPPING_NAMES

    def drops(settings):
        return any(isinstance(rate, float) and rate > 0 for name, rate in settings.items() if "drop" in name)

    claimed = {}
    for model_type, name in CONFIG_MAPPING_NAMES.items():
        if next((kind for start, kind in FAMILIES.items() if name.lower().startswith(start)), ""):
            claimed[name] = drops(CONFIG_MAPPING[model_type]().to_dict())
    assert claimed["BertConfig"]
    assert [name for name, holds in claimed.items() if not holds] == []


@pytest.mark.parametrize("package", ["transformers", "diffusers"])
def test_no_torch_model_is_taken_for_another_frameworks(package):
    module = pytest.importorskip(package)
    foreign = [getattr(module, name) for name in dir(module) if is_foreign(f"{package}.{name}")]
    assert not [each for each in foreign if isinstance(each, type) and issubclass(each, nn.Module)]


def has_graph(model):
    return model(torch.ones(4)).requires_grad


@pytest.mark.parametrize("trains", [True, False])
def test_peft_trains_an_adapter_only_if_told_to(trains):
    peft = pytest.importorskip("peft")

    def base():
        return nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 2))

    fresh = peft.get_peft_model(base(), peft.LoraConfig(target_modules=["1"], inference_mode=not trains))
    fresh.save_pretrained("adapter")
    adapted = base()
    loaded = peft.PeftModel.from_pretrained(adapted, "adapter", **({"is_trainable": True} if trains else {}))
    assert [has_graph(fresh), has_graph(loaded), has_graph(adapted)] == [trains] * 3
    assert not has_graph(adapted[0])
    loaded.set_adapter("default")
    assert has_graph(loaded)


@pytest.mark.parametrize(
    ("arguments", "moves"),
    [
        ({"input_size": (1, 4), "device": "cpu"}, ["cpu"]),
        ({"input_data": torch.ones(1, 4), "device": "cpu"}, ["cpu"]),
        ({"input_size": (1, 4)}, ["cuda"]),
        ({"input_data": torch.ones(1, 4)}, []),
        ({"device": "cuda"}, []),
    ],
)
def test_where_torchinfo_moves_a_model_on_a_machine_with_a_gpu(arguments, moves, monkeypatch):
    pytest.importorskip("torchinfo")
    source = importlib.import_module("torchinfo.torchinfo")
    model, seen = nn.Linear(4, 2), []
    model.to = lambda device: seen.append(device.type) or model
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(source, "get_input_tensor", lambda *_: [torch.ones(1, 4)])
    source.summary(model, verbose=0, **arguments)
    assert seen == moves


@pytest.mark.parametrize(
    ("package", "run", "mode"),
    [
        ("torchinfo", lambda package, model: package.summary(model, (1, 4), verbose=0), True),
        ("thop", lambda package, model: package.profile(model, (torch.ones(1, 4),), verbose=False), True),
        ("ptflops", lambda package, model: package.get_model_complexity_info(model, (4,), False), False),
    ],
)
def test_a_profiler_leaves_all_layers_in_one_mode(package, run, mode):
    model = nn.Sequential(nn.Linear(4, 2), nn.Dropout().eval())
    run(pytest.importorskip(package), model)
    assert {each.training for each in model.modules()} == {mode}


def test_a_subclass_is_built_with_the_further_arguments_and_left_in_eval_mode(transformers):
    class Tagger(transformers.BertPreTrainedModel):
        def __init__(self, config, width, depth=1):
            super().__init__(config)
            self.head = nn.Linear(width, depth)
            self.post_init()

    Tagger(transformers.BertConfig(), 3, 2).save_pretrained("tiny")
    loaded = Tagger.from_pretrained("tiny", 3, depth=2)
    assert loaded.head.weight.shape == (2, 3)
    assert not loaded.head.training


def test_the_hub_builds_a_class_from_its_saved_arguments_and_leaves_it_in_eval_mode():
    class Net(nn.Module, pytest.importorskip("huggingface_hub").PyTorchModelHubMixin):
        def __init__(self, width=1):
            super().__init__()
            self.head = nn.Linear(width, 1)

    Net(3).save_pretrained("tiny")
    loaded = Net.from_pretrained("tiny")
    assert loaded.head.in_features == 3
    assert loaded.head.training is starts_training("huggingface_hub", "from_pretrained")
