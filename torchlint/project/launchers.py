"""What the project's own files say about how `accelerate launch` starts a script."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from torchlint.project.disk import FILE, FOLDER
from torchlint.project.imports import ImportResolver

_OF_A_LAUNCHER = re.compile(r"accel|deepspeed|zero|ds[_-]|fsdp|ddp|gpu|default_config", re.IGNORECASE)
_CONFIGS_AND_THEIR_FOLDERS = r"(accel|deepspeed|conf|recipe|script).*/$|\.ya?ml$"
_FOLDERS_DOWN = 2


def always_uses_deepspeed(imports: ImportResolver) -> bool:
    """Every config of Accelerate that is near names DeepSpeed. Without one, a command line does."""
    paths = {
        path for folder in imports.working_folders() for path in _configs(imports, folder, _FOLDERS_DOWN)
    }
    configs = (imports.config(path).data for path in sorted(paths))
    kinds = {
        str(each["distributed_type"])
        for each in configs
        if isinstance(each, dict) and "distributed_type" in each
    }
    return kinds == {"DEEPSPEED"} if kinds else "--use_deepspeed" in imports.flags_in_use()


def _configs(imports: ImportResolver, folder: str, depth: int) -> Iterator[str]:
    for name, kind in imports.listing(folder, _CONFIGS_AND_THEIR_FOLDERS).items():
        path = os.path.join(folder, name)
        if kind == FOLDER and depth:
            yield from _configs(imports, path, depth - 1)
        elif kind == FILE:
            is_in_own_folder = depth < _FOLDERS_DOWN and _OF_A_LAUNCHER.search(os.path.basename(folder))
            if is_in_own_folder or _OF_A_LAUNCHER.search(name):
                yield path
