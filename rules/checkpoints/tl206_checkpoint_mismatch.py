"""State that one model saved is loaded into one whose keys or sizes differ."""

from collections.abc import Iterator
from typing import NamedTuple

from torchlint.api import (
    Checkpoint,
    CheckpointFiles,
    Const,
    Event,
    Finding,
    Part,
    Related,
    StateDict,
    StateLoaded,
    StateSized,
    StateSizes,
    Trace,
    constant,
    finding_at,
    rule,
    sizes_differ,
    written_at,
)

from ..shared.default_run import is_caught, with_caveat


class _Difference(NamedTuple):
    text: str
    key: str


@rule("TL206", "checkpoint-mismatch", "error")
def check(first: Trace) -> Iterator[Finding]:
    if not first.all(StateLoaded):
        return
    trace = first.shapes()
    sized: dict[Event, StateSizes] = {event.of: event.sizes for event in trace.all(StateSized)}
    for load in trace.all(StateLoaded):
        wholes = [part for part in load.parts if not part.keys]
        if load not in sized or len(wholes) != 1 or is_caught(load.site) or load.call.open_keywords:
            continue
        strict = constant(load.call.get(1, "strict") or Const(True))
        origins = _origins(trace, load, wholes[0])
        found = [
            _difference(sized.get(state.taken), sized[load], strict) if state else None
            for _, state in origins
        ]
        # Where several saves may have written the file, one that fits is the one that is meant.
        if not found or None in found or found[0] is None:
            continue
        (saved, state), (text, key) = origins[0], found[0]
        assert state is not None
        places = [Related(saved.site, "the state is saved here")]
        for sizes, whose in ((sized[state.taken], "saved"), (sized[load], "loading")):
            if key in sizes.built_at:
                places.append(Related(sizes.built_at[key], f"`{key}` of the {whose} model is built here"))
        yield from finding_at(trace, load.site, with_caveat(trace, text), places)


def _origins(trace: Trace, load: StateLoaded, part: Part) -> list[tuple[Event, StateDict | None]]:
    """None for a state that is not a model's as it was taken."""
    files, role = trace.shared(CheckpointFiles), part.value.role
    if files.is_edited(part.value, load):
        return []
    if isinstance(role, StateDict):
        return [(role.taken, role)]
    if not isinstance(role, Checkpoint):
        return []
    found: list[tuple[Event, StateDict | None]] = []
    for save, written in written_at(files.writers(role.load), role):
        state = written.value.role
        is_plain = isinstance(state, StateDict) and not files.is_edited(state.value, save)
        found.append((save, state if is_plain and isinstance(state, StateDict) else None))
    return found


def _difference(saved: StateSizes | None, wanted: StateSizes, strict: object) -> _Difference | None:
    if saved is None:
        return None
    for key, shape in wanted.shapes.items():
        held = saved.shapes.get(key, shape)
        if len(held) != len(shape) or any(map(sizes_differ, held, shape)):
            text = f"`{key}` was saved as {list(held)} and is {list(shape)} in this model, so loading raises"
            return _Difference(text + ("" if strict else ", even with `strict=False`"), key)
    missing = [key for key in wanted.shapes if key not in saved.shapes] if saved.is_whole else []
    extra = [key for key in saved.shapes if key not in wanted.shapes] if wanted.is_whole else []
    if strict is True and missing:
        return _Difference(
            f"the saved state lacks {_some(missing)} of this model, so loading raises", missing[0]
        )
    if strict is True and extra:
        return _Difference(f"this model lacks {_some(extra)} of the saved state, so loading raises", extra[0])
    if strict is False and missing and extra and len(missing) == len(wanted.shapes):
        text = (
            f"the saved state (`{extra[0]}`) shares no key with this model (`{missing[0]}`), "
            "so `strict=False` loads nothing"
        )
        return _Difference(text, missing[0])
    return None


def _some(keys: list[str]) -> str:
    return f"`{keys[0]}`" + (f" and {len(keys) - 1} more" if len(keys) > 1 else "")
