"""Loads that cannot meet a GPU that is not there, because of how the program itself writes the file."""

from torchlint.api import (
    CPU,
    DISTRIBUTED,
    AtomKind,
    CheckpointFiles,
    Collective,
    Const,
    Loaded,
    Mapping,
    Module,
    ModuleMoved,
    Part,
    Saved,
    Sequence,
    Tensor,
    Trace,
    Wrapped,
    guesses,
    mentions,
)


def reads_a_harmless_file(trace: Trace, load: Loaded) -> bool:
    files = trace.shared(CheckpointFiles)
    writers = files.writers(load)
    saves = writers or files.resumed(load)
    if not saves or any(map(_is_patched, saves)):
        return False
    if not trace.shared(_has_several_ranks) and any(_comes_first(save, load) for save in writers):
        return True
    if load.run.kind == "module" and not trace.shared(_names_a_gpu):
        return True
    return bool(writers) and all(_is_on_cpu(trace, save, part) for save in writers for part in save.parts)


def _is_patched(save: Saved) -> bool:
    """Tests make a file look as if a GPU had written it."""
    return any("torch.serialization.location_tag" in mentions(at.source).strings for at in save.site.stack())


def _comes_first(save: Saved, load: Loaded) -> bool:
    """A test such as `accuracy > best` holds at least once, where an option may skip the save."""
    measured = frozenset(atom for atom in save.guard.atoms if atom.kind is not AtomKind.FREE)
    return save.precedes(load) and load.guard.implies(save.guard.sometimes(measured))


def _has_several_ranks(trace: Trace) -> bool:
    """Then each would load onto the GPU of the one that saved."""
    is_wrapped = any(each.wrapper.layer == DISTRIBUTED for each in trace.all(Wrapped))
    return is_wrapped or bool(trace.all(Collective))


def _names_a_gpu(trace: Trace) -> bool:
    sources = {trace.source, *(each.function.scope.unit.source for each in trace.sight.entered)}
    words = (word for source in sources if source for word in mentions(source).words if len(word) < 40)
    return guesses.MAY_USE_A_GPU.fits(*words)


def _is_on_cpu(trace: Trace, save: Saved, part: Part) -> bool:
    value, role = part.value, part.value.role
    if part.shares is not None:
        owner = part.shares.owner.role
        if not isinstance(owner, Module):
            return False
        moves = [each for each in trace.before(save, ModuleMoved) if each.module.overlaps(owner)]
        is_whole = bool(moves) and moves[-1].module.holds(owner) and save.guard.implies(moves[-1].guard)
        return is_whole and all(place is CPU for _, place in moves[-1].after)
    if isinstance(value, (Mapping, Sequence)):
        return (
            len(part.keys) < 2 and role is None and not getattr(value, "is_open", False)
        )  # its items follow
    if isinstance(role, Tensor):
        return all(place is CPU for _, place in role.places)
    return isinstance(value, Const) or bool(getattr(value, "builtin", ""))
