"""`--diagnose` on what the bad scripts really print."""

import pytest

import torchlint
from tests.support.paths import SCRIPT_FOLDER
from tests.support.running import needs_two_gpus, wants_gpu
from torchlint.diagnose.diagnosis import diagnose
from torchlint.testing.markdown_cases import target_of

SCRIPTS = sorted(SCRIPT_FOLDER.glob("*/*.bad.py"))
# What a script's own check raises, as against torch.
NOT_FROM_TORCH = ("AssertionError", "KeyError")


@pytest.mark.long
@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_the_real_traceback_puts_the_scripts_own_finding_first(script, tmp_path, torch_runner):
    text, rule = script.read_text(encoding="utf-8"), script.parent.name
    if needs_two_gpus(text):
        pytest.skip("needs two GPUs")
    outcome = torch_runner.run(script, gpu=wants_gpu(text))
    if outcome.passed:
        pytest.skip("does not raise")
    copy = tmp_path / script.name  # a checkout in another place than the one that crashed
    copy.write_text(text, encoding="utf-8")

    def check(defaults):
        settings = torchlint.Settings(
            torch_version=target_of(text) or defaults.get("torch_version", "current"), root=str(tmp_path)
        )
        return torchlint.check_paths([copy], settings)

    diagnosis = diagnose(outcome.stderr.encode(), [str(copy)], check)
    crash = next(each for each in diagnosis.explanations if not each.error.is_warning)
    assert crash.frames and not any(frame.quote_differs for frame in crash.frames), outcome.stderr
    is_torchs = not crash.error.kind.endswith(NOT_FROM_TORCH)
    if is_torchs:
        assert crash.recognition and rule in crash.recognition.known.rules, outcome.stderr
    rules = [found.rule for found in diagnosis.findings]
    assert rule in (rules[:1] if is_torchs else rules), outcome.stderr
