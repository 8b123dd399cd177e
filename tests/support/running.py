"""Running a script on real torch, through one fork server for each test process."""

import json
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

SECONDS = 90


@dataclass(frozen=True)
class Outcome:
    passed: bool
    error: str
    """The exception's class and message, without the traceback, which quotes the script."""
    stdout: str
    stderr: str


def needs_two_gpus(text):
    return bool(re.search(r"device_ids=\[\d, *\d|cuda:[1-9]", text))


def why_it_cannot_run(text):
    if re.search(r"^# target-torch:", text, re.MULTILINE):
        return "needs an old torch"
    return "needs two GPUs" if needs_two_gpus(text) else None


def wants_gpu(text):
    """The fake GPU knows nothing of torch.distributed."""
    return bool(re.search(r"cuda|\bDataParallel", text)) and "init_process_group" not in text


class TorchRunner:
    def __init__(self):
        server = Path(__file__).with_name("fork_server.py")
        self._server = subprocess.Popen(
            [sys.executable, server], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def run(self, script, *, gpu=False, ranks=0, seconds=SECONDS):
        """Run a file in an empty directory, with seeded random numbers; `ranks` times, as torchrun does."""
        with tempfile.TemporaryDirectory() as folder:
            request = {
                "script": str(script),
                "folder": folder,
                "gpu": gpu,
                "ranks": ranks,
                "seconds": seconds,
            }
            print(json.dumps(request), file=self._server.stdin, flush=True)
            answer = self._server.stdout.readline()
            assert answer, "the fork server has died; is torch installed?"
            codes = json.loads(answer)
            error, stdout, stderr = (
                "".join(
                    file.read_text("utf-8", "replace") for file in sorted(Path(folder).glob(f"{name}[0-9]"))
                )
                for name in ("raised", "out", "err")
            )
        if None in codes:
            error += f"TimeoutError: still running after {seconds} s"
        return Outcome(all(code == 0 for code in codes), error, stdout, stderr)

    def close(self):
        self._server.communicate()
