"""The examples show the main bugs, and run once they are fixed."""

import shutil

import pytest

import torchlint
from tests.support.paths import ROOT

EXAMPLES = ROOT / "examples"


@pytest.fixture
def fixed(tmp_path):
    copy = shutil.copytree(EXAMPLES, tmp_path / "examples")
    torchlint.fix_paths([str(copy)])
    return copy


def test_each_main_rule_is_shown_and_fixed(fixed):
    codes = sorted(finding.code for finding in torchlint.check_paths([str(EXAMPLES)]))
    assert codes == ["TL101", "TL201", "TL202", "TL301", "TL302", "TL401", "TL412", "TL651", "TL653"]
    assert sorted(finding.code for finding in torchlint.check_paths([str(fixed)])) == codes[-3:]


def test_the_unsafe_fixes_end_the_crash_and_the_silent_broadcast(fixed, torch_runner):
    torchlint.fix_paths([str(fixed)], torchlint.Settings(unsafe_fixes=True))
    assert "cannot be multiplied" in torch_runner.run(EXAMPLES / "digit_classifier.py").error
    assert torch_runner.run(fixed / "digit_classifier.py").passed
    before, after = (torch_runner.run(folder / "price_regression.py") for folder in (EXAMPLES, fixed))
    assert float(before.stdout.split()[-1]) > 10 and after.stdout.strip() == "loss 0.0"


def test_the_in_place_bug_raises_until_it_is_fixed(fixed, torch_runner):
    assert "modified by an inplace operation" in torch_runner.run(EXAMPLES / "residual_denoiser.py").error
    assert torch_runner.run(fixed / "residual_denoiser.py").passed


def test_safe_fixes_leave_the_numbers_as_they_were(fixed, torch_runner):
    before, after = (torch_runner.run(folder / "fine_tune.py", gpu=True) for folder in (EXAMPLES, fixed))
    assert before.passed and after.passed
    assert "accuracy" in before.stdout and before.stdout == after.stdout
    assert "volatile" in before.stderr and "volatile" not in after.stderr


def test_a_resume_raises_until_it_is_fixed(fixed, torch_runner, tmp_path):
    def run_twice(folder):
        script = tmp_path / "twice.py"
        once = f"runpy.run_path({str(folder / 'resume_training.py')!r}, run_name='__main__')\n"
        script.write_text(f"import runpy\n{once}{once}")
        return torch_runner.run(script, gpu=True)

    assert "same device" in run_twice(EXAMPLES).error
    assert "epoch 4" in run_twice(fixed).stdout
