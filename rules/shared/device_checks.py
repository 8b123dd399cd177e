"""Code that knows about the device problem at hand: it tests for it, or catches it."""

from __future__ import annotations

import ast

from torchlint.api import (
    FALSE,
    Atom,
    Event,
    Guard,
    ModuleMoved,
    Object,
    Options,
    Place,
    Source,
    Tensor,
    Trace,
    calls,
    guesses,
    mentions,
    roles,
)


def tested_device(path: Guard, moved: Guard) -> bool:
    """Whether a path rests on a test about devices that is not the one which decided a move.

    `args.cuda` and `args.device` look independent, and never are.
    """
    if any(map(_looks_at_a_tensor, moved.atoms)):
        return True  # it moved only to follow a tensor of which we know nothing
    machine = frozenset(atom for atom in path.atoms if atom.subject == "has_gpu")
    known = moved.atoms | (machine if path.without(machine) is FALSE else frozenset())
    return any(_is_about_devices(atom) for atom in path.atoms - known)


def _looks_at_a_tensor(atom: Atom) -> bool:
    """Asking whether it was given at all tells nothing of its place."""
    match atom.origin:
        case ast.Compare(ops=[ast.Is() | ast.IsNot()], comparators=[ast.Constant(None)]):
            return False
    return isinstance(getattr(atom.subject, "role", None), Tensor)


def skips_a_move(path: Guard) -> bool:
    """As where `if scores.is_cuda:` moves the labels too, and we cannot tell where the scores are."""
    asked = (atom for atom in path.atoms if getattr(atom.origin, "attr", "") == "is_cuda")
    return any(not path.implies(atom.guard) for atom in asked) or any(map(_reads_device_name, path.atoms))


def _reads_device_name(atom: Atom) -> bool:
    """As `"cuda" in str(device)`."""
    match atom.origin:
        case ast.Compare(
            ast.Constant(str()), [ast.In() | ast.NotIn()], [ast.Call(ast.Name("str"), [device])]
        ):
            return calls.last_name(device) == "device"
    return False


def tested_class(path: Guard) -> bool:
    """Whether a path rests on the class of a tensor, a test whose outcome is fixed but unknown to us."""
    return any(_asks_type(atom) or _takes_for_an_array(atom, path) for atom in path.atoms)


def _asks_type(atom: Atom) -> bool:
    subject = atom.subject
    return (
        isinstance(subject, Object)
        and subject.operator == "type"
        and any(roles(operand, Tensor) for operand in subject.operands)
    )


def _takes_for_an_array(atom: Atom, path: Guard) -> bool:
    match atom.origin:
        case ast.Call(ast.Name("isinstance"), [_, ast.Attribute(attr="ndarray")]):
            return path.implies(atom.guard)
    return False


def is_only_traced(path: Guard) -> bool:
    """A branch for export or for `torch.fx` runs on the CPU, or on no tensors at all."""
    asked = (atom for atom in path.atoms if isinstance(atom.origin, ast.Call) and path.implies(atom.guard))
    return any(guesses.ASKS_IF_TRACED.fits(*atom.clues) for atom in asked)


def lacks_gpu(path: Guard) -> bool:
    """Whether only a run without a GPU takes this path. `DataParallel` may move a model even then."""
    return any(_says_gpu(atom) and not path & atom.guard for atom in path.atoms)


def _says_gpu(atom: Atom) -> bool:
    subject = atom.subject
    if not isinstance(subject, Object):
        return subject == "has_gpu"
    return subject.truth is atom.guard and guesses.GPU_SWITCH.fits(*subject.clues)


def _is_about_devices(atom: Atom) -> bool:
    match atom.origin:
        case ast.Compare(ast.Name(), [ast.In() | ast.NotIn()], [ast.Attribute() | ast.Name()]):
            return False  # a cache that has an entry for each device
    subject = atom.subject
    names = [subject] if isinstance(subject, str) else subject.clues if isinstance(subject, Object) else ()
    return guesses.ABOUT_DEVICES.fits(*names, *atom.clues)


def is_callers_choice(trace: Trace, event: Event, places: Options[Place]) -> bool:
    """A helper class without a model is given a device, and callers of this method may well give the CPU."""
    instance = event.run.instance
    if instance is None or instance.role is not None or trace.before(event, ModuleMoved):
        return False
    return all(getattr(place.source, "is_parameter", False) for _, place in places if place.may_be_gpu)


def mentions_a_move(source: Source, node: ast.AST) -> bool:
    found = mentions(source, node)
    return guesses.MOVING_METHOD.fits(*found.callees) or guesses.PLACING.fits(*found.names)
