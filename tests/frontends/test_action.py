"""The action's own shell script, run as a runner would run it."""

import json
import os
import subprocess
import sys
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path

import jsonschema
import pytest
import yaml

from tests.support.paths import ROOT

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
BUGGY = "import torch\nx.cuda(async=True)\n"


def run_check_step(folder, **inputs):
    values = {f"inputs.{name}": spec["default"] for name, spec in ACTION["inputs"].items()}
    values |= {f"inputs.{name.replace('_', '-')}": value for name, value in inputs.items()}
    values["steps.install.outputs.torchlint"] = str(Path(sys.executable).with_name("torchlint"))
    step = next(step for step in ACTION["runs"]["steps"] if step["id"] == "check")
    environment = {name: values[expression.strip("${} ")] for name, expression in step["env"].items()}
    return subprocess.run(
        ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]],
        cwd=folder,
        env={**os.environ, "GITHUB_WORKSPACE": str(folder), **environment},
        capture_output=True,
        text=True,
    )


def test_the_action_is_valid_against_the_schema():
    try:
        package = distribution("check-jsonschema")
    except PackageNotFoundError:
        pytest.skip("check-jsonschema, which ships the schema, needs Python 3.11")
    schema = package.locate_file("check_jsonschema/builtin_schemas/vendor/github-actions.json")
    jsonschema.validate(ACTION, json.loads(schema.read_bytes()))


def test_findings_annotate_and_fail_the_step_and_sarif_is_still_written(tmp_path):
    (tmp_path / "old.py").write_text(BUGGY)
    result = run_check_step(tmp_path, sarif_file="out.sarif")
    assert result.returncode == 1 and result.stdout.startswith("::error title=torchlint TL803")
    assert json.loads((tmp_path / "out.sarif").read_text())["runs"][0]["results"][0]["ruleId"] == "TL803"


def test_inputs_are_never_read_as_shell_code(tmp_path):
    names = ["$(touch ran) *.py", "-dash.py"]
    for name in [*names, "other.py"]:
        (tmp_path / name).write_text(BUGGY)
    result = run_check_step(tmp_path, paths="\n".join(names) + "\n", args="--exit-zero\n--select TL803")
    assert (result.returncode, result.stdout.count("::error")) == (0, 2)
    assert not (tmp_path / "ran").exists()
    assert not any("${{" in step.get("run", "") for step in ACTION["runs"]["steps"])
