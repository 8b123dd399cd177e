"""An in-place write to a leaf that needs gradients, outside `no_grad`."""

import ast
from collections.abc import Iterator

from torchlint.api import (
    Backward,
    Finding,
    Fix,
    Function,
    GradFlagSet,
    GradientRead,
    MemberSet,
    Module,
    ModuleCalled,
    OptimizerBuilt,
    Related,
    Trace,
    Write,
    edits,
    finding_at,
    mentions,
    raising,
    rule,
)

from . import out_of_place
from .gradient_flow import GradientFlow


@rule("TL303", "inplace-on-leaf", "error")
def check(trace: Trace) -> Iterator[Finding]:
    reported: set[ast.AST] = set()
    for write in trace.all(Write):
        if not write.on_leaf or write.site.statement in reported:
            continue
        leaf = write.tensor.base
        if not _is_refused(trace, write):
            continue
        reported.add(write.site.statement)
        site = out_of_place.place_to_change(trace, write)
        kind = "a parameter" if leaf.is_parameter else "a leaf tensor"
        what = kind if leaf is write.tensor else f"a view of {kind}"
        is_update = _is_update(trace, write)
        advice = "do it under `torch.no_grad()`" if is_update else "use the out-of-place form"
        message = f"in-place write to {what} that needs gradients, which raises; {advice}"
        flags = [flag.site for flag in trace.before(write, GradFlagSet) if flag.tensor is leaf]
        origin = flags[-1] if flags else leaf.site
        related = [Related(origin, "it needs gradients from here on")] if origin else []
        if site is not write.site:
            related.append(Related(write.site, "the layer overwrites it here"))
        fix = (
            _under_no_grad(trace, write)
            if is_update
            else out_of_place.out_of_place(trace, write, [(write, write.on_leaf)])
        )
        yield from finding_at(trace, site, message, related, fix)


def _is_refused(trace: Trace, write: Write) -> bool:
    leaf = write.tensor.base
    return (
        (leaf.flag_test is None or trace.proves(write.guard & write.on_leaf & leaf.flag_test))
        and trace.proves(write, unless=[~write.on_leaf])
        and _gradients_are_on(trace, write)
        and not _is_buffer(trace, write)
        and (_reads_gradient(write) or trace.shared(GradientFlow).is_trainable(leaf, write))
    )


def _is_buffer(trace: Trace, write: Write) -> bool:
    """Moving or casting the module puts a copy in a buffer's place, and the copy is no leaf."""
    members = trace.all(MemberSet, hypothetical=True)
    return any(each.as_buffer and each.value is write.tensor.base.value for each in members)


def _gradients_are_on(trace: Trace, write: Write) -> bool:
    """A function that nothing here calls may be meant for a caller that has switched them off."""
    run, leaf = write.run, write.tensor.base
    if run.function is None or run.kind == "class":
        return True
    entered = (each.function for each in trace.sight.entered if each.run is run)
    if any(map(_switches_gradients_on, entered)):
        return False
    if run.function.name == "forward" and run.instance is not None and isinstance(run.instance.role, Module):
        return True
    shown_by = [
        *(backward for backward in trace.before(write, Backward) if not backward.assumed),
        *(backward for backward in trace.after(write, Backward) if not backward.assumed),
        *(flag for flag in trace.before(write, GradFlagSet) if flag.tensor is leaf),
    ]
    if any(event.run is run for event in shown_by):
        return True
    # A parameter may be made under `no_grad` too, so the file that calls this is the one to tell.
    is_made_here = leaf.origin is not None and leaf.origin.run is run
    return is_made_here and not (run.kind == "method" and trace.sight.has_importer())


def _switches_gradients_on(function: Function) -> bool:
    """Who does so expects a caller that has switched them off, as in adaptation at test time."""
    source = function.scope.unit.source
    return source is not None and "enable_grad" in mentions(source, function.definition).names


def _reads_gradient(write: Write) -> bool:
    return any(isinstance(node, ast.Attribute) and node.attr == "grad" for node in ast.walk(write.site.node))


def _is_update(trace: Trace, write: Write) -> bool:
    """Whether the leaf itself is meant to change, rather than to be the start of a computation."""
    if write.form == "inplace":
        return False
    if _reads_gradient(write):
        return True
    node, statement = write.site.node, write.site.statement
    if isinstance(node, ast.Call) and not isinstance(statement, ast.Expr):
        return False
    if isinstance(statement, ast.AugAssign) and isinstance(statement.target, ast.Name):
        in_forward = any(write.index < call.end for call in trace.before(write, ModuleCalled))
        leaf = write.tensor
        is_trained = (
            leaf.is_parameter
            or any(not backward.assumed for backward in trace.before(write, Backward))
            or any(read.tensor is leaf for read in trace.after(write, GradientRead))
            or any(held.tensor is leaf for built in trace.all(OptimizerBuilt) for held in built.held)
        )
        return is_trained and not in_forward
    return write.tensor.base.is_parameter or not _takes_graph(write)


def _takes_graph(write: Write) -> bool:
    others = write.operation.operands[1:] if write.operation else []
    return any(
        o.needs_grad and o.tensor.base is not write.tensor.base and not o.tensor.is_leaf for o in others
    )


def _under_no_grad(trace: Trace, write: Write) -> Fix | None:
    statement = write.site.statement
    if not isinstance(statement, (ast.Expr, ast.AugAssign, ast.Assign)) or trace.target < (0, 4, 0):
        return None
    writes = [each for each in trace.all(Write) if each.site.node is write.site.node]
    failures = [(each, each.on_leaf | ~each.grad_enabled) for each in writes]
    # Gradients no longer reach what is written, which the author may have counted on.
    is_meant = _reads_gradient(write) or not _takes_graph(write)
    proof = (
        raising.already_raises(trace, [statement], failures)
        if is_meant and trace.can_run((0, 4, 0))
        else None
    )
    return Fix(
        "Write under `torch.no_grad()`", [edits.Wrap(statement, statement, "with ${torch.no_grad}()")], proof
    )
