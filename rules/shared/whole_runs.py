"""For rules which claim that something never happens."""

from torchlint.api import Event, Object, Optimizer, Run, Trace, contents, usual


def root(event: Event) -> Run:
    return event.run.lineage[0]


def is_in_a_program(event: Event) -> bool:
    """A class's methods may be called in any order, by callers that do what is missing."""
    return root(event).kind in ("module", "function")


def is_handed_on(trace: Trace, value: Object, event: Event) -> bool:
    """Whether code that we do not see may have it: an unseen callee, or the entry point's caller."""
    returned = root(event).result
    held = [each for _, each in contents(returned)] if returned is not None else []
    return value in trace.sight.out_of_sight or value in held


def has_state(optimizer: Optimizer) -> bool:
    """Whether it keeps moments from step to step."""
    built = optimizer.built
    if optimizer.kind == "SGD" and built is not None:
        return bool(usual(built.call.get(2, "momentum")))
    return optimizer.kind not in ("", "SGD", "LBFGS")
