"""Recognises a logged error, and reads the torch version that a log gives away."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from torchlint.diagnose.log import MAX_DETAIL_LINES, MAX_LINE, LoggedError, LoggedFrame
from torchlint.knowledge.errors import KnownError, known_errors

MAX_UNSTRUCTURED_LINES = 2000


class Recognition(NamedTuple):
    known: KnownError
    hint: str | None


def recognise(error: LoggedError, inner_frames: Sequence[LoggedFrame]) -> Recognition | None:
    """`inner_frames` run from the last frame of the user's own code to where the error was raised."""
    headline = " ".join(error.headline.split())
    # A wording must start in the message itself, but may run on where a terminal wrapped it.
    text = " ".join(" ".join([headline, *error.details]).split())[:MAX_LINE]
    starts_before = len(headline) if error.message else len(text)
    last_forward = max(
        (at for at, frame in enumerate(inner_frames) if frame.function == "forward"), default=0
    )
    stack = "\n".join(f"{f.path} in {f.function}\n{f.quote}" for f in inner_frames[last_forward:])
    for known in known_errors():
        if known.raised_in and not known.raised_in.search(stack):
            continue
        if known.wrapped_by and not known.wrapped_by.search(error.wrapped_by):
            continue
        for wording in known.wordings:
            match = wording.search(text)
            if match and match.start() < starts_before:
                return Recognition(known, match.groupdict().get("hint"))
    return None


def bare_messages(log: str) -> list[LoggedError]:
    """Known messages that were pasted or logged without the exception's name."""
    lines = [line[:MAX_LINE].strip() for line in log.splitlines()[-MAX_UNSTRUCTURED_LINES:] if line.strip()]
    candidates = (
        LoggedError("", line, [], details=lines[at + 1 : at + MAX_DETAIL_LINES])
        for at, line in enumerate(lines)
    )
    return [error for error in candidates if "Warning: " not in error.message and recognise(error, [])]


def gpu_memory(error: LoggedError) -> str | None:
    """Torch has had both wordings, and one with a slip in it."""
    text = " ".join(" ".join([error.headline, *error.details]).split())[:MAX_LINE]
    size = r"([1-9][0-9]{0,5}(?:\.[0-9]{1,6})? [MG]iB)"
    found = re.search(rf"total capaci?ty of {size}|{size} total capacity", text)
    return found and (found[1] or found[2])


def torch_version(errors: Iterable[LoggedError], recognised: Iterable[Recognition]) -> str | None:
    frames = [frame for error in errors for frame in error.frames if frame.path]
    for frame in frames:
        if egg := re.search(r"[\\/]torch-([0-2]\.\d{1,2}\.\d)[^\\/]*\.egg[\\/]", frame.path or ""):
            return egg[1]
    for frame in frames:
        # Variable had a `backward` of its own until it was merged with Tensor in 0.4.
        if frame.function == "backward" and re.search(r"torch.autograd.variable\.py$", frame.path or ""):
            return "0.3.1"
    return next((found.known.torch for found in recognised if found.known.torch), None)
