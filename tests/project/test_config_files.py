"""The configs that a script loads: limits, bad files, the cache, `--with-args` and Hydra's composition."""

import pytest

from tests.support import cures
from tests.support.workspace import Workspace
from torchlint.project import config_files, hydra_configs

SCRIPT = """
    import yaml
    parser = argparse.ArgumentParser()
    parser.add_argument("--rate", type=float, default=None)
    args = parser.parse_args()
    config = yaml.safe_load(open("run.yaml"))
    model = nn.Sequential(nn.Linear(4, 4), nn.Dropout({}))
    optimizer = optim.SGD(model.parameters(), 0.1)
    for x in loader:
        model(x).sum().backward()
        optimizer.step()
    with torch.no_grad():
        print(model(x))
"""
FROM_FILE = SCRIPT.format('config["rate"]')
BOMB = "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("large.json", b" " * (config_files.MAX_BYTES + 1)),
        ("aliases.yaml", BOMB.encode()),
        ("deep.yaml", b"[" * 5000 + b"]" * 5000),
        ("deep.json", b"[" * 100_000),
        ("broken.yaml", b"a: [1"),
        ("broken.toml", b"a = "),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_bad_config_is_refused(name, data):
    with pytest.raises(config_files.UnreadableConfigError):
        config_files.parse_config(name, data)


def test_a_tag_runs_nothing(tmp_path):
    text = f"made: !!python/object/apply:os.mkdir [{tmp_path / 'made'}]\nrate: 1"
    assert config_files.parse_config("run.yaml", text.encode()) == {"made": config_files.UNKNOWN, "rate": 1}
    assert not (tmp_path / "made").exists()


def test_a_config_as_people_save_it():
    assert config_files.parse_config("run.yaml", b"\xef\xbb\xbfrate: 0\r\n") == {"rate": 0}


@pytest.mark.parametrize(
    ("text", "expected"),
    [("rate: 0.0", ["TL403"]), ("rate: 0.5", ["TL403", "TL506"]), ("rate: [", ["TL403", "TL506"])],
)
def test_a_config_costs_only_what_it_would_have_told(text, expected, tmp_path):
    assert cures.codes(tmp_path, {"train.py": FROM_FILE, "run.yaml": text}) == expected


def test_an_edit_to_a_config_is_seen_through_the_cache(tmp_path):
    cures.write(tmp_path, {"train.py": FROM_FILE, "run.yaml": "rate: 0.0"})
    work = Workspace(tmp_path)
    assert work.found("--select", "TL506") == []
    work.write({"run.yaml": "rate: 0.5"})
    assert work.found("--select", "TL506") == ["train.py:18 TL506"]


def test_the_scripts_arguments_decide(tmp_path):
    cures.write(tmp_path, {"train.py": SCRIPT.format("args.rate")})
    work = Workspace(tmp_path)
    assert work.found("--select", "TL506", "--with-args", "--rate 0") == []
    assert work.found("--select", "TL506", "--with-args", "--rate=0.3") == ["train.py:18 TL506"]


CONFIGS = {
    "main": "defaults: [base, {model: small}, {data@source: text}, _self_, {optional run: null}]\n"
    "width: 8\nname: ${model.kind}-${width}\nmodel: {rate: 0.3}",
    "base": "width: 2\nseed: 1",
    "model/small": "defaults: [shared]\nkind: small\nwidth: ${width}\ntwice: ${.kind}",
    "model/large": "kind: large",
    "model/shared": "rate: 0.1\ndepth: 3",
    "data/text": "size: ${model.rate}",
    "run/long": "# @package _global_\ndefaults: [{override /model: large}]\nseed: 7",
}


@pytest.mark.parametrize(
    ("choices", "values"),
    [({}, {}), ({"model": "large"}, {}), ({"run": "long"}, {}), ({}, {"width": "16", "model.rate": "0"})],
)
def test_configs_are_composed_as_hydra_does(choices, values, tmp_path):
    hydra, omegaconf = pytest.importorskip("hydra"), pytest.importorskip("omegaconf")
    cures.write(tmp_path, {f"{name}.yaml": text for name, text in CONFIGS.items()})
    with hydra.initialize_config_dir(str(tmp_path), version_base=None):
        real = hydra.compose("main", [f"{key}={value}" for key, value in (choices | values).items()])

    def read(name):
        text = CONFIGS.get(name)
        package = "_global_" if text and "@package" in text else None
        return text and hydra_configs.RawConfig(config_files.parse_yaml(text), package)

    ours = hydra_configs.compose(read, "main", choices, values).data
    assert ours == omegaconf.OmegaConf.to_container(real, resolve=True)
