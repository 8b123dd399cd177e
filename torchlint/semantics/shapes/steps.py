"""Running one rule of `torchlint.shapes`, and keeping the history of its result."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from torchlint.model.core.values import Sequence, Value
from torchlint.model.torch.shapes import Mismatched, Shaped, Step
from torchlint.semantics.shapes import certainty, silent
from torchlint.semantics.shapes.ledger import Ledger
from torchlint.shapes import table
from torchlint.shapes.forms import DTYPE, Dims, Form, MismatchError

Compute = Callable[[list[Any], dict[str, Any]], Any]


def tensors_among(ledger: Ledger, values: Iterable[Value]) -> list[tuple[Value, Shaped]]:
    found = []
    for value in values:
        for each in [item for _, item in value.items] if type(value) is Sequence else [value]:
            if (known := ledger.of(each)) is not None and type(known.form) is Form:
                found.append((each, known))
    return found


def spoiled(ledger: Ledger, step: Step) -> Value:
    """What an operation gives that raises, or that comes after one. It may stand for several tensors."""
    return ledger.value_for(Form(), Shaped(None, is_spoiled=True, is_collated=True), step.site)


def run(
    ledger: Ledger,
    name: str,
    step: Step,
    args: list[Value],
    keywords: Mapping[str, Value],
    compute: Compute | None = None,
) -> Value | None:
    """None where the rule has no answer."""
    made = _result(ledger, name, step, args, keywords, compute)
    ledger.ran(name, step, args, keywords, made)
    return made


def _result(
    ledger: Ledger,
    name: str,
    step: Step,
    args: list[Value],
    keywords: Mapping[str, Value],
    compute: Compute | None,
) -> Value | None:
    given = tensors_among(ledger, (*args, *keywords.values()))
    if any(known.is_spoiled for _, known in given):
        return spoiled(ledger, step)
    forms = [ledger.form_of(each) for each in args]
    named = {key: ledger.form_of(each) for key, each in keywords.items()}
    try:
        result = (compute or partial(table.apply, name))(forms, named)
    except MismatchError as error:
        report(ledger, error, step, given)
        return spoiled(ledger, step)
    if result is None:
        return None
    first = result[0] if type(result) is tuple and result else result
    history = _history(name, step, [known for _, known in given], first)
    if type(first) is Form and given:
        history = history._replace(spread=silent.follow(ledger, name, step, given, first))
    return ledger.value_for(result, history, step.site)


def report(ledger: Ledger, error: MismatchError, step: Step, given: list[tuple[Value, Shaped]]) -> None:
    is_among_floats = error.kind == DTYPE and error.text.count("float") > 1
    if not certainty.is_sure(ledger, step.site) or (is_among_floats and _sets_default_dtype(ledger)):
        return
    wrong = error.culprit
    same = [each for each in given if each[1].form is wrong]
    alike = [each for each in given if wrong is not None and each[1].form.shape == wrong.shape]
    value, culprit = (*same, *alike, (None, None))[0]
    others = [known for _, known in given if known is not culprit]
    ledger.m.emit(Mismatched(error.kind, error.text, culprit, error.cure, step, value, others), step.site)


def _sets_default_dtype(ledger: Ledger) -> bool:
    """The walk does not run all that an imported module does."""
    sources = (ledger.m.imports.source(module) for module, _ in ledger.m.closure)
    return any(each and each.calls_to(("set_default_dtype", "set_default_tensor_type")) for each in sources)


def _history(name: str, step: Step, given: list[Shaped], result: Any) -> Shaped:
    here = step.built.site if step.built else step.site
    if type(result) is not Form:
        return given[0] if given and name in ("shape", "size") else Shaped(None, sized_at=here)
    fed = next((each for each in given if each.data_at), None)
    typed = next((each for each in given if each.form.dtype == result.dtype), None)
    history = Shaped(
        None, sized_at=here, typed_at=typed.typed_at if typed else here, made_by=name,
        data_at=fed.data_at if fed else None if given else here, pictures=fed.pictures if fed else "",
    )  # fmt: skip
    if not given:
        return history._replace(pictures=sides_of(result))
    sizes = (result.shape, result.last)
    same = next((each for each in given if (each.form.shape, each.form.last) == sizes), None)
    if same is not None and name != "nn.Linear" and (result.shape is not None or step.built is None):
        is_collated = same.is_collated and name in ("to", "cuda", "cpu")
        return same._replace(
            typed_at=history.typed_at,
            data_at=history.data_at,
            pictures=history.pictures,
            is_collated=is_collated,
        )
    before: Dims = given[0].form.shape or ()
    if before[1:] == (1,):
        return history._replace(flattened_from=given[0].sized_at)
    is_flattened = (
        len(before) > 2 and len(result.shape or ()) == 2 and name.endswith(("view", "shape", "latten"))
    )
    if is_flattened and all(type(size) is int for size in before[1:]) and result.dims[0] == before[0]:
        return history._replace(story="x".join(map(str, before[1:])))
    return history


def sides_of(form: Form) -> str:
    """Of what looks like a batch of pictures."""
    match form.shape:
        case (_, 1 | 3, int(rows), int(columns)):
            return f"{rows}x{columns}"
    return ""
