"""From a log to ranked findings. The findings are given here, so that only the diagnosis is tested."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from torchlint.diagnose.diagnosis import NoErrorFound, diagnose, render_diagnosis
from torchlint.model.report.diagnostics import Diagnostic, RelatedLocation

TRAIN = """\
from net import Net

def main():
    optimizer.load_state_dict(saved)
    loss = Net()(batch)
    loss.backward()
    optimizer.step(
        closure,
    )

main()
"""
NET = """\
class Net(Module):
    def forward(self, x):
        x = torch.sigmoid(x)
        x += 1
        y = self.relu(x)
        y *= 2
        return y + self.table
"""
FILES = {"gan/train.py": TRAIN, "gan/net.py": NET, "vae/train.py": TRAIN, "vae/net.py": NET, "module.py": NET}
INPLACE = "RuntimeError: ... has been modified by an inplace operation"
DEVICES = "RuntimeError: Expected all tensors to be on the same device, but found at least two devices"
SAVED = "inplace-on-saved-tensor"


@pytest.fixture(autouse=True)
def checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)


def finding(path, line, rule, related=(), cell=None):
    places = tuple(RelatedLocation(path, number, 1, "here") for number in related)
    return Diagnostic(path, line, 1, line, 2, "TL000", rule, "error", "a bug", places, cell=cell)


def traceback(error, *frames):
    lines = (f'  File "{path}", line {line}, in {name}\n    {quote}\n' for path, line, name, quote in frames)
    return f"Traceback (most recent call last):\n{''.join(lines)}{error}\n"


def at_backward(error, path="/mnt/x/vae/train.py", line=6):
    return traceback(error, (path, line, "main", "loss.backward()"))


def run(log, *findings, files=FILES):
    return diagnose(log.encode(), list(files), lambda _: findings)


def last_place(log, files=FILES):
    frames = run(log, files=files).explanations[0].frames
    return frames[-1] if frames else None


def prose(diagnosis):
    return " ".join(render_diagnosis(diagnosis, "full")[0].split())


@pytest.mark.parametrize("path", ["/mnt/x/vae/train.py", r"D:\Work\VAE\train.py", "../vae/./train.py"])
def test_the_longest_suffix_picks_the_file_and_its_imports(path):
    own, other = finding("vae/net.py", 4, SAVED), finding("gan/net.py", 4, SAVED)
    assert run(at_backward(INPLACE, path), other, own).findings == [own]


def test_the_quoted_line_picks_among_namesakes_and_follows_moved_code():
    Path("gan/train.py").write_text("\n" + TRAIN)
    assert last_place(at_backward(INPLACE, "train.py", 7))[:3] == ("gan/train.py", None, 7)
    assert last_place(at_backward(INPLACE, "train.py", 6))[:3] == ("vae/train.py", None, 6)
    assert last_place(at_backward(INPLACE, "/x/vae/train.py", 7))[:3] == ("vae/train.py", None, 6)


def test_a_library_or_a_stranger_with_the_same_name_is_not_ours():
    library = ("/env/lib/python3.9/site-packages/torch/nn/modules/module.py", 4, "forward", "x += 1")
    assert last_place(traceback(INPLACE, library)) is None
    assert last_place(traceback(INPLACE, ("/other/net.py", 4, "build", "something_else()"))) is None
    installed = ("/env/lib/python3.9/site-packages/vae/net.py", 4, "forward", "x += 1")
    assert last_place(traceback(INPLACE, installed)).path == "vae/net.py"


def test_an_edited_line_is_said_to_differ():
    log = traceback(INPLACE, ("/x/vae/train.py", 6, "main", "total.backward()"))
    assert "vae/train.py:6 (the file has changed since)" in prose(run(log))


def test_a_script_that_ran_under_another_name_is_found_by_its_lines():
    assert (
        last_place(at_backward(INPLACE, "/job/run_41.py"), ["vae/net.py", "vae/train.py"]).path
        == "vae/train.py"
    )


def test_a_cell_is_found_by_its_lines():
    cells = [{"cell_type": "code", "source": source} for source in ("w = 1", "a = 0\nw -= w.grad")]
    Path("nb.ipynb").write_text(json.dumps({"cells": cells, "nbformat": 4, "metadata": {}}))
    log = "Cell In[9], line 2\n----> 2 w -= w.grad\n\nRuntimeError: a leaf Variable that requires grad is being used in an in-place operation."  # noqa: E501
    own, other = (finding("nb.ipynb", line, "inplace-on-leaf", cell=line) for line in (2, 1))
    assert run(log, other, own, files=[*FILES, "nb.ipynb"]).findings == [own]


@pytest.mark.parametrize(("op", "line"), [("Relu", 6), ("ReluBackward1", 6), ("SigmoidBackward0", 4)])
def test_the_op_in_the_message_ranks_first(op, line):
    findings = [finding("vae/net.py", 4, SAVED, [3]), finding("vae/net.py", 6, SAVED, [5])]
    log = at_backward(f"{INPLACE}: [torch.FloatTensor [2]], which is output 0 of {op}, is at version 1")
    assert [found.line for found in run(log, *findings).findings] == [line, 10 - line]


def test_anomaly_modes_forward_call_ranks_first():
    findings = [finding("vae/net.py", 4, SAVED, [3]), finding("vae/net.py", 6, SAVED, [5])]
    forward = 'Traceback of forward call that caused the error:\n  File "/x/vae/net.py", line 5, in forward\n'
    assert run(f"{forward}    y = self.relu(x)\n{at_backward(INPLACE)}", *findings).findings == findings[::-1]


@pytest.mark.parametrize(
    "message",
    [
        DEVICES,
        "RuntimeError: expected type torch.FloatTensor but got torch.cuda.FloatTensor",
        "RuntimeError: expected type torch.cuda.FloatTensor but got torch.FloatTensor",
        "RuntimeError: Expected object of type torch.FloatTensor but found type torch.cuda.FloatTensor",
        "RuntimeError: expected device cpu but got device cuda:0",
        "RuntimeError: Expected object of backend CUDA but got backend CPU for argument #2",
        "RuntimeError: Input type (torch.FloatTensor) and weight type (torch.cuda.FloatTensor) should",
    ],
)
def test_the_frames_tell_a_step_from_a_forward_pass(message):
    state = finding("vae/train.py", 4, "optimizer-state-on-wrong-device")
    buffer = finding("vae/net.py", 7, "unregistered-buffer")
    step = [
        ("/x/vae/train.py", 9, "main", ")"),
        ("/site-packages/torch/optim/adam.py", 1, "step", "a.add_(b)"),
    ]
    forward = ("/x/vae/net.py", 7, "forward", "return y + self.table")
    assert run(traceback(message, *step), state, buffer).findings == [state]
    assert run(traceback(message, *step, forward), state, buffer).findings == [buffer]
    assert run(message, buffer, state).findings == [state, buffer]


def test_a_dtype_mismatch_is_not_taken_for_a_device_mismatch():
    message = (
        "RuntimeError: Input type (torch.cuda.FloatTensor) and weight type (torch.cuda.HalfTensor) should be"
    )
    assert run(at_backward(message)).explanations[0].recognition is None


def test_a_replicas_error_is_judged_by_the_inner_traceback_and_asks_for_it():
    outer = traceback(
        "TypeError: Caught TypeError in replica 1 on device 1.",
        ("vae/train.py", 5, "main", "loss = Net()(batch)"),
    )
    inner = "Original " + traceback("TypeError: forward() missing 1 required positional argument: 'x'")
    own = finding("vae/train.py", 5, "data-parallel-arguments")
    assert run(outer + inner, finding("vae/net.py", 4, "data-parallel-state"), own).findings == [own]
    assert "Original Traceback" in prose(run(outer)) and "Original Traceback" not in prose(run(outer + inner))


def test_the_crash_comes_before_a_warning_and_launchers_and_ranks_add_nothing():
    warning = "/x/vae/train.py:5: UserWarning: volatile was removed and now has no effect.\n"
    launcher = traceback("torch.ChildFailedError: ", ("/env/bin/torchrun", 8, "<module>", "sys.exit(main())"))
    flag, write = finding("vae/train.py", 5, "volatile-flag"), finding("vae/net.py", 4, SAVED)
    diagnosis = run(warning + at_backward(INPLACE) * 4 + launcher, flag, write)
    assert diagnosis.findings == [write, flag] and len(diagnosis.explanations) == 2


def test_without_a_cause_it_says_what_the_error_means_and_no_more():
    diagnosis = run(at_backward(INPLACE), finding("vae/train.py", 6, "missing-zero-grad"))
    assert diagnosis.findings == []
    assert "was overwritten after the forward pass" in prose(diagnosis) and "No finding explains" in prose(
        diagnosis
    )


def test_an_error_raised_at_its_cause_is_not_explained_by_a_finding_elsewhere():
    log = at_backward("IndexError: invalid index of a 0-dim tensor.")
    assert run(log, finding("vae/train.py", 4, "removed-api")).findings == []


def test_an_unknown_message_shows_what_is_near_and_says_so():
    near, on, far = (
        finding(path, line, "any")
        for path, line in (("vae/train.py", 1), ("vae/train.py", 6), ("gan/train.py", 6))
    )
    diagnosis = run(at_backward("AssertionError: the loss is stuck"), far, near, on)
    assert diagnosis.findings == [on, near] and "not recognised" in prose(diagnosis)


@pytest.mark.parametrize(
    "log",
    [
        "it says: element 0 of tensors does not require grad and does not have a grad_fn, why?",
        "RuntimeError: element 0 of tensors does not require\ngrad and does not have a grad_fn",
    ],
)
def test_a_message_alone_is_enough_but_proves_less(log):
    diagnosis = run(log, own := finding("gan/train.py", 5, "backward-without-graph"))
    assert diagnosis.findings == [own] and "possible causes only" in prose(diagnosis)


def test_a_log_without_an_error():
    with pytest.raises(NoErrorFound):
        run("epoch 1: loss 0.3\n")


@pytest.mark.parametrize(
    ("log", "version"),
    [
        ("ValueError: optimizing a parameter that doesn't require gradients", "0.4.0"),
        ("RuntimeError: Expected isFloatingType(grads[i].type().scalarType()) to be true", "1.5.0"),
        (traceback(INPLACE, ("/lib/torch/autograd/variable.py", 167, "backward", "f()")), "0.3.1"),
        (traceback(INPLACE, ("/lib/torch-1.4.0-py3.7.egg/torch/tensor.py", 1, "backward", "f()")), "1.4.0"),
        (INPLACE, None),
    ],
)
def test_the_log_tells_the_torch_version(log, version):
    asked = []
    diagnose(log.encode(), [], lambda defaults: asked.append(defaults.get("torch_version")) or [])
    assert asked == [version]


def test_the_command_on_a_real_syntax_error():
    Path("old.py").write_text("import torch\nx.cuda(async=True)\ny.cuda(async=True)\n")
    crash = subprocess.run([sys.executable, "old.py"], capture_output=True, text=True).stderr

    def command(log, *flags):
        arguments = [sys.executable, "-m", "torchlint", "--diagnose", "-", "--output-format=json", *flags]
        return subprocess.run(arguments, input=log, capture_output=True, text=True)

    result = command(crash)
    assert result.returncode == 1 and "non_blocking" in result.stderr
    assert [(found["code"], found["line"]) for found in json.loads(result.stdout)] == [("TL803", 2)]
    # `async=` is right on torch 0.3, which this frame gives away, unless the user names another target.
    on_old_torch = traceback(INPLACE, ("/lib/torch/autograd/variable.py", 167, "backward", "f()")) + crash
    assert json.loads(command(on_old_torch, "old.py").stdout) == []
    assert len(json.loads(command(on_old_torch, "old.py", "--torch-version=current").stdout)) == 1
    assert command("all is well").returncode == 2
