"""The walk for shapes takes sizes from the files around a script."""

from tests.support.cures import findings

OPTIONS = """
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("--side", type=int, default=8)
nn.Linear(60, 2)(torch.rand(4, parser.parse_args().side))
"""


def messages(root, files):
    return [found.message for found in findings(root, files, select=["TL651"])]


def test_a_size_from_a_config(tmp_path):
    script = """
import yaml
config = yaml.safe_load(open("config.yaml"))
nn.Linear(config["model"]["width"], 2)(torch.rand(4, 10))
"""
    (message,) = messages(tmp_path, {"train.py": script, "config.yaml": "model: {width: 12}"})
    assert "takes 12 features but gets 10" in message


def test_a_default_counts_until_a_command_line_of_the_project_replaces_it(tmp_path):
    assert messages(tmp_path, {"train.py": OPTIONS, "scripts/run.sh": "python train.py --epochs 3"})
    assert not messages(tmp_path, {"train.py": OPTIONS, "README.md": "    python train.py --side=60"})
