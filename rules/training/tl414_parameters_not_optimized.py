"""A newly initialised layer feeds the loss, and no optimizer holds it."""

import ast
from collections.abc import Iterator

from torchlint.api import (
    Backward,
    Escaped,
    Finding,
    GradFlagSet,
    GroupsEdited,
    MemberSet,
    ModeSet,
    Module,
    ModuleBuilt,
    Operand,
    Operation,
    Optimizer,
    OptimizerBuilt,
    Related,
    StateLoaded,
    Stepped,
    Trace,
    Write,
    finding_at,
    guesses,
    rule,
    without_alias,
)

from ..shared.late_moves import reloads_itself
from ..shared.whole_runs import is_in_a_program, root
from .step_intervals import interval_tests
from .updates import Updates
from .weight_reuse import assigns_data

_LEARNED = ("Linear", "Conv", "Embedding", "LSTM", "GRU", "RNN", "Multihead")


@rule("TL414", "parameters-not-optimized", "warning")
def check(trace: Trace) -> Iterator[Finding]:
    updates = trace.shared(Updates)
    judged: set[ast.AST] = set()
    for step in trace.all(Stepped):
        built = step.optimizer.built
        if built is None or built.site.node in judged or step.iteration is None:
            continue
        if not is_in_a_program(step) and not _is_a_whole_trainer(built, step):
            continue
        judged.add(built.site.node)
        # One that holds no module fits an input, through a network that is meant to stay.
        optimizers = _all_optimizers(trace, step) if built.modules else []
        for backward in updates.sources(step)[-1:] if optimizers else ():
            loose = (each for each in _layers(trace, backward) if not _is_held(each, backward, optimizers))
            layer = next((each for each in loose if _is_left_out(trace, each, built, optimizers)), None)
            if layer is not None and layer.built is not None and layer.built.node not in judged:
                judged.add(layer.built.node)
                message = (
                    f"no optimizer holds `{layer.name}`, which feeds the loss, so it keeps its random "
                    "weights; add its parameters, or freeze it if that is meant"
                )
                related = [
                    Related(layer.built.site, "it is built here"),
                    Related(backward.site, "it gets gradients here"),
                ]
                yield from finding_at(trace, built.site, message, related)


def _is_a_whole_trainer(built: OptimizerBuilt, step: Stepped) -> bool:
    """Its constructor builds the optimizer, and one of its methods is the loop, so no caller takes part."""
    cls = step.run.instance.cls if step.run.instance else None
    is_plain = cls is not None and set(cls.unseen_bases) <= {"builtins.object"}
    return is_plain and built.run is step.run.parent


def _all_optimizers(trace: Trace, step: Stepped) -> list[Optimizer]:
    """None at all unless each is seen whole."""
    events: list[OptimizerBuilt | Stepped] = [
        *trace.all(OptimizerBuilt, hypothetical=True),
        *trace.all(Stepped),
    ]
    found = list({each.optimizer for each in events if root(each) is root(step)})
    is_edited = any(each.optimizer in found for each in trace.all(GroupsEdited))
    return found if all(each.complete and each.built for each in found) and not is_edited else []


def _layers(trace: Trace, backward: Backward) -> Iterator[Module]:
    # Whichever layers run, the turn of the backward pass comes.
    sooner_or_later = backward.guard.sometimes(frozenset(interval_tests(backward)))
    for operation, guard in backward.reached.items():
        for weight in operation.operands:
            if (layer := _learner(operation, weight)) is None:
                continue
            # An option may switch a term of the loss off, but none may freeze the layer.
            runs = guard.given(backward.guard) & operation.guard
            is_learning = weight.needs_grad & operation.grad_enabled
            if trace.always(is_learning, given=backward.guard & runs) and trace.proves(runs, sooner_or_later):
                yield layer


def _learner(operation: Operation, weight: Operand) -> Module | None:
    """One of torch's layers, or a loss with a parameter that starts at random, such as class centres."""
    if weight.slot == "params":
        return operation.module if operation.module and operation.module.layer.startswith(_LEARNED) else None
    owner, made = weight.tensor.module, weight.tensor.origin
    start = made.operands[0].tensor.origin if made and made.name == "Parameter" and made.operands else None
    is_random = start is not None and start.name in ("randn", "rand")
    return owner if is_random and owner is not None and _is_in_a_loss(owner) else None


def _is_held(layer: Module, backward: Backward, optimizers: list[Optimizer]) -> bool:
    """Another layer may take its place in the model later, as a new head does for each task."""
    around = {*layer.lineage(), *layer.lineage(backward.index)}
    held = (each.module for optimizer in optimizers for each in optimizer.held)
    return any(each is not None and (each.stands_for or each).unwrapped() in around for each in held)


def _is_left_out(trace: Trace, layer: Module, built: OptimizerBuilt, optimizers: list[Optimizer]) -> bool:
    around = layer.lineage()
    top = around[-1]
    held = [each.module for optimizer in optimizers for each in optimizer.held]
    # What is built late, or lies in a plain list, is another rule's.
    made_in = getattr(top.built.site.function, "name", "") if top.built is not None else ""
    is_member = made_in in ("__init__", "forward") and not any(each and top.holds(each) for each in held)
    # So is a late part of a model that was there before, but not a loss with layers of its own.
    is_late = not any(each.module is layer for each in trace.before(built, ModuleBuilt))
    if (
        is_member
        or (is_late and not _is_in_a_loss(layer))
        or any(each.opaque or _is_handed_on(trace, each) for each in around)
    ):
        return False
    untrained = (each for each in around if not any(part and each.holds(part) for part in held))
    if guesses.AVERAGER.fits(*(name for each in untrained for name in each.value.clues)):
        return False  # a target or a teacher
    loads = trace.all(StateLoaded, hypothetical=True)
    loaded = {each.owner.role for each in loads if not reloads_itself(each)}
    flagged = {each.module for each in trace.all(GradFlagSet, hypothetical=True)}
    trained = {each.module for each in trace.all(ModeSet) if each.training}
    resting = {each.module for each in trace.all(ModeSet)} - trained
    # Initialising by hand leaves it new. Copying into it, or any later write, does not.
    writes = (each for each in trace.all(Write) if each.index > built.index or _copies(each))
    written = {(weight := without_alias(each.tensor).base).stands_for or weight.module for each in writes}
    written |= {
        layer for each in trace.all(MemberSet) if each.module is layer and not _is_its_own_setup(each)
    }
    sources = (trace.source, *trace.sight.imported)
    is_written = not written.isdisjoint(around) or any(map(assigns_data, sources))
    return (loaded | flagged | resting).isdisjoint(around) and not is_written


def _copies(write: Write) -> bool:
    """As `weight.copy_(kernel)` and `weight.data[:] = kernel` do."""
    operands = write.operation.operands if write.operation else []
    return "copy_" in write.site.code or (
        write.form == "item" and any(each.slot == "other" for each in operands)
    )


def _is_in_a_loss(layer: Module) -> bool:
    return any(each.value.cls and guesses.LOSS.fits(each.value.cls.name) for each in layer.lineage())


def _is_handed_on(trace: Trace, module: Module) -> bool:
    """What torch's own functions get, they neither load nor optimize."""
    takers = [each.call for each in trace.all(Escaped) if each.role is module]
    only_torch = takers and all(each is not None and each.name.startswith("torch.nn.") for each in takers)
    return module.value in trace.sight.out_of_sight and not only_torch


def _is_its_own_setup(write: MemberSet) -> bool:
    return write.module.value.cls is not None and getattr(write.site.function, "name", "") == "__init__"
