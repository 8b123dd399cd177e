"""One name for each thing in torch, however the script reaches it."""

import re
from functools import cache

from torchlint.knowledge.frameworks import MODEL_CLASS, MODELS
from torchlint.knowledge.legacy import legacy_apis
from torchlint.syntax.names import star_exports

_SPELLINGS = (
    (re.compile(r"torch\.nn\.modules\.(?:\w+\.)?([A-Z]\w*)$"), r"torch.nn.\1"),
    (re.compile(r"torch\.nn\.parameter\.(Parameter|Buffer)$"), r"torch.nn.\1"),
    (re.compile(r"torch\.nn\.parallel\.(?:data_parallel\.)?DataParallel$"), "torch.nn.DataParallel"),
    (re.compile(r"torch\.nn\.parallel\.distributed\.(DistributedDataParallel)$"), r"torch.nn.parallel.\1"),
    (re.compile(r"torch\.nn\.utils\.clip_grad\.(\w+)$"), r"torch.nn.utils.\1"),
    (re.compile(r"torch\.nn\.utils\.(weight_norm|spectral_norm)\.\1$"), r"torch.nn.utils.\1"),
    (re.compile(r"torch\.optim\.(?!lr_scheduler|swa_utils)[a-z_]+\.([A-Z]\w*)$"), r"torch.optim.\1"),
    (re.compile(r"torch\.autograd\.(?:variable|function)\.(\w+)$"), r"torch.autograd.\1"),
    (re.compile(r"torch\.autograd\.(?:grad_mode\.)?(\w+_grad(?:_enabled)?|inference_mode)$"), r"torch.\1"),
    (re.compile(r"torch\.utils\.data\.[a-z]+\.([A-Z]\w*)$"), r"torch.utils.data.\1"),
    (re.compile(r"torch\.distributed\.distributed_c10d\.(\w+)$"), r"torch.distributed.\1"),
    (re.compile(r"torch\.serialization\.(load|save)$"), r"torch.\1"),
    (re.compile(r"torch\.(?:cuda|cpu|amp)(?:\.amp)?(?:\.grad_scaler)?\.GradScaler$"), "torch.amp.GradScaler"),
    (re.compile(r"torch\.version\.__version__$"), "torch.__version__"),
    (re.compile(r"torch\.row_stack$"), "torch.vstack"),
    (re.compile(r"torch\.functional\.F$"), "torch.nn.functional"),
)
_OPENMMLAB_CONTAINER = re.compile(
    r"mm(?:cv\.runner|engine\.model)(?:\.base_module)?\.(Sequential|ModuleList|ModuleDict)$"
)
"""They add only a way to initialise the weights."""
_TORCHVISION_BUILDER = re.compile(r"torchvision\.models\.(?:resnet|vgg|densenet)\.([a-z_]+\d{2,3}\w*)$")
_NEW_NAME = re.compile(r"([\w.]+)(?: \S+)*")
"""What follows it is about keywords, and only spells out what the old function did."""

# What these names mean in a snippet that leaves out its imports.
_CONVENTIONS = {
    "torch": "torch",
    "nn": "torch.nn",
    "F": "torch.nn.functional",
    "optim": "torch.optim",
    "autograd": "torch.autograd",
    "Variable": "torch.autograd.Variable",
    "DataLoader": "torch.utils.data.DataLoader",
    "dist": "torch.distributed",
    "np": "numpy",
    "os": "os",
    "copy": "copy",
}


def canonical(name: str) -> str:
    """A renamed API goes by its new name, so the rename cannot change what the walk makes of it."""
    name = _shortest(name)
    return renamed().get(name, name)


@cache
def renamed() -> dict[str, str]:
    """The rows of the legacy table that are mended by another dotted name."""
    return {
        _shortest(row.name): _shortest(new[1])
        for rows in legacy_apis().values()
        for row in rows
        if row.match in ("module", "name", "call")
        and not row.name.startswith(("Tensor.", "."))
        and (new := _NEW_NAME.fullmatch(row.rewrite))
    }


def _shortest(name: str) -> str:
    if name.startswith("mm") and (container := _OPENMMLAB_CONTAINER.match(name)):
        return f"torch.nn.{container[1]}"
    if name.startswith("torchvision.models.") and (builder := _TORCHVISION_BUILDER.match(name)):
        return f"torchvision.models.{builder[1]}"
    if name.startswith("torch."):
        for pattern, replacement in _SPELLINGS:
            if pattern.match(name):
                return pattern.sub(replacement, name)
    return name


def unbound(name: str, star_packages: list[str]) -> str | None:
    for package in reversed(star_packages):
        if package.startswith("torch") and name in star_exports().get(package, ()):
            return f"{package}.{name}"
        if (package, "from_pretrained") in MODELS and MODEL_CLASS.search(name):
            return f"{package}.{name}"
    return _CONVENTIONS.get(name)
