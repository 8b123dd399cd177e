"""An average of the weights is the model itself, never gets its values, or replaces them."""

import ast
from collections import defaultdict
from collections.abc import Iterator

from torchlint.api import (
    Finding,
    Fix,
    Loop,
    Module,
    Object,
    Parameters,
    Related,
    Site,
    StateDict,
    StateLoaded,
    Stepped,
    Tensor,
    Trace,
    Value,
    Write,
    clues,
    edits,
    finding_at,
    guesses,
    mentions,
    rule,
    weights_of,
    without_alias,
)

from .weight_reuse import assigns_data


@rule("TL419", "ema-misuse", "error")
def check(trace: Trace) -> Iterator[Finding]:
    yield from _with_itself(trace)
    yield from _never_written(trace)
    yield from _given_to_the_getter(trace)
    yield from _left_in_the_model(trace)
    yield from _left_by_own_class(trace)


def _zipped(loop: Loop) -> tuple[Value, ...]:
    iterable = loop.iterable
    return iterable.operands if isinstance(iterable, Object) and iterable.operator == "zip" else ()


def _with_itself(trace: Trace) -> Iterator[Finding]:
    for write in trace.all(Write):
        loop = write.iteration.loop if write.iteration else None
        modules = (
            [each.role.module for each in _zipped(loop) if isinstance(each.role, Parameters)] if loop else []
        )
        if (
            len(modules) == 2
            and modules[0] is modules[1]
            and without_alias(write.tensor).stands_for is modules[0]
        ):
            outer = write.iterations[1:]
            # Behind a test, the script may know that it keeps no average.
            if outer and trace.always(write, given=outer[0].guard):
                message = (
                    f"both sides of this update are the weights of `{modules[0].name}`, so no average is "
                    "kept; make the average with `copy.deepcopy`"
                )
                yield from finding_at(trace, write.site, message)


def _never_written(trace: Trace) -> Iterator[Finding]:
    for call in trace.source.calls_to(["zip"]):
        match trace.source.parent(call):
            case ast.For(
                ast.Tuple([ast.Name(one), ast.Name(other)]),
                _,
                [ast.Assign([ast.Name(target)], value) as only],
            ):
                read = [
                    each for each in ast.walk(value) if getattr(each, "id", "") in {one, other} - {target}
                ]
                is_weights = any(_is_weight(each) for node in read for each in trace.values(node))
                if target in (one, other) and is_weights:
                    message = (
                        "this only gives the loop's variable another value, so the weights that it stood for "
                        "never get theirs; write to them with `copy_`"
                    )
                    edit = edits.Replace(only, f"{target}.data.copy_($value)", {"value": value})
                    yield from finding_at(
                        trace, Site(trace.source, only), message, fix=Fix("Copy the values", [edit])
                    )


def _given_to_the_getter(trace: Trace) -> Iterator[Finding]:
    """`state_dict` takes its argument for a dict to fill."""
    source = trace.source
    for call in source.calls_to(["state_dict"]):
        match source.parent(call):
            case ast.Expr(
                ast.Call(ast.Attribute(average), [ast.Call(ast.Attribute(attr="state_dict")) as state], [])
            ) if guesses.AVERAGER.fits(*clues(source, average)):
                message = (
                    "`state_dict` only reads, so the average never gets these values; call `load_state_dict`"
                )
                edit = edits.Replace(
                    call, "$average.load_state_dict($state)", {"average": average, "state": state}
                )
                yield from finding_at(trace, Site(source, call), message, fix=Fix("Load the state", [edit]))


def _is_weight(value: Value) -> bool:
    owner = value.owner if isinstance(value, Object) else None
    return isinstance(value.role, Tensor) and (
        value.role.is_parameter or isinstance(owner and owner.role, StateDict)
    )


def _left_in_the_model(trace: Trace) -> Iterator[Finding]:
    source = trace.source
    for call in source.calls_to(["copy_to"]):
        given = [each.role for node in call.args[:1] for each in trace.values(node)]
        modules = {each.module if isinstance(each, Parameters) else each for each in given}
        if (
            len(modules) != 1
            or not isinstance(module := modules.pop(), Module)
            or guesses.RESTORES.fits(
                *mentions(source, source.body_around(call)).callees - {"load_state_dict"}
            )
        ):
            continue
        for visit in trace.sight.visits.get(source.statement(call), ()):
            earlier = (
                each
                for each in trace.all(Stepped)
                if each.run is visit.run and weights_of(each.optimizer).has(module)
            )
            steps = [each for each in earlier if trace.possible(each, visit.guard)]
            later = next((each for each in steps if each.index > visit.start), None)
            if (
                later
                and steps[0].index < visit.start
                and not trace.during(range(visit.start, later.index), StateLoaded)
            ):
                yield from _replaced(trace, module, Site(source, call), later)
                break


def _left_by_own_class(trace: Trace) -> Iterator[Finding]:
    """A method of the project's averager copies into the weights, and no other code writes to them."""
    writes: dict[Module, list[Write]] = defaultdict(list)
    for write in trace.all(Write, hypothetical=True):
        if (written := without_alias(write.tensor).stands_for) is not None:
            writes[written].append(write)
    for module, (write, *others) in writes.items():
        site = write.site
        owner = site.function and site.source.parent(site.function)
        is_copy = write.operation is not None and write.operation.name == "copy_"
        if not is_copy or site.caller is None or not guesses.AVERAGER_CLASS.fits(getattr(owner, "name", "")):
            continue
        routes = {each.site.caller and each.site.caller.node for each in others}
        if routes - {site.caller.node} or assigns_data(site.source):
            continue
        steps = [each for each in trace.all(Stepped) if weights_of(each.optimizer).has(module)]
        later = next((each for each in steps if write.precedes(each) and trace.possible(write, each)), None)
        if later and steps[0].precedes(write) and not trace.between(write, later, StateLoaded):
            yield from _replaced(trace, module, site.caller, later, Related(site, "it is copied in here"))


def _replaced(trace: Trace, module: Module, site: Site, later: Stepped, *how: Related) -> Iterator[Finding]:
    message = (
        f"the average replaces the weights of `{module.name}`, and training goes on from it; "
        "copy it into another model, or restore the weights afterwards"
    )
    yield from finding_at(trace, site, message, [*how, Related(later.site, "training goes on here")])
