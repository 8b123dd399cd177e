"""The scripts that write a checkpoint which the checked file loads by name. They run as timelines apart."""

from __future__ import annotations

import os
from collections.abc import Iterator

from torchlint.interp import entries
from torchlint.interp.machine import Machine
from torchlint.model.core.settings import ANY, readings
from torchlint.model.torch.checkpoints import Loaded, Saved
from torchlint.project import closure
from torchlint.project.imports import ProjectModule
from torchlint.syntax.mentions import mentions
from torchlint.syntax.source import Source

_WRAPPING = ("compile", "DataParallel", "DistributedDataParallel", "DDP")
_TRAINING = ("backward", "step", "fit", "train")
_MOST_SCRIPTS = 3


def run_writers(m: Machine) -> None:
    """Apart from the walk for shapes, only those that wrap a model, which changes a checkpoint's keys."""
    if not m.takes_settings or any(type(event) is Saved for event in m.events):
        return
    loads = (event for event in m.events if type(event) is Loaded and event.run.kind == "module")
    texts = (text for load in loads if (file := load.call.get(0, "f")) for _, text in readings(file))
    files = {os.path.basename(text) for text in texts if isinstance(text, str)}
    files = {name for name in files if name and ANY not in name}
    for source, _ in zip(_writers(m, files) if files else (), range(_MOST_SCRIPTS), strict=False):
        m.sight.rests_on_settings = True
        entries.run_other_script(m, source)


def _writers(m: Machine, files: set[str]) -> Iterator[Source]:
    """Those beside the checked file, unless they import it: no finding may depend on an importer."""
    for folder in m.imports.working_folders()[:1]:
        for module in closure.submodules(m.imports, ProjectModule(None, folder)).values():
            source = m.imports.source(module) if module.directory is None else None
            if source is None or source is m.source:
                continue
            if not (_may_save_weights(source) if m.is_exact else source.calls_to(_WRAPPING)):
                continue
            named = mentions(source)
            own = os.path.splitext(os.path.basename(m.source.path))[0]
            if own not in named.names and files & set(map(os.path.basename, named.strings)):
                yield source


def _may_save_weights(source: Source) -> bool:
    """A script that samples from a checkpoint names it too, and calls only `image.save(path)`."""
    saves = source.calls_to(("save",))
    takes_an_object = any(len(call.args) + len(call.keywords) > 1 for call in saves)
    return takes_an_object or bool(saves and source.calls_to(_TRAINING))
