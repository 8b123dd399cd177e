"""The modules that hold handlers. Of two handlers for one thing, that of the earlier module goes first."""

import importlib

from torchlint.semantics import registry

ORDER = (
    # What notes a use, or settles a role from use, and then passes.
    *("tensors.default_device", "tensors.device_uses", "tensors.precision", "inference", "torch_version"),
    *("settings.options", "settings.config_files", "settings.hydra", "settings.own_resolvers"),
    # An optimizer or a scaler is recognised by its methods before anything else is taken to own them.
    *("training.optimizers", "training.own_optimizers", "training.scalers", "training.checkpoints"),
    "training.gradients",
    *("tensors.placement", "tensors.devices", "tensors.autograd", "tensors.tensor_sources"),
    *("tensors.tensor_calls", "tensors.tensor_syntax", "tensors.tensor_moves", "tensors.arrays"),
    *("modules.module_tree", "modules.module_state", "modules.module_calls", "modules.module_containers"),
    *("tensors.autograd_functions", "tensors.distributions", "modules.embeddings"),
    *("modules.functional_dropout", "tensors.einops_calls"),
    # What a library is known to do comes before any guess from a name.
    *("frameworks.framework_objects", "frameworks.behaviours", "frameworks.recognition", "frameworks.hooks"),
    *("frameworks.programs", "frameworks.trainers", "frameworks.accumulation", "frameworks.timm_models"),
    *("frameworks.library_models", "frameworks.profilers", "frameworks.saved_state", "tensors.grad_mode"),
    *("frameworks.fvcore_registries", "frameworks.library_layers", "frameworks.own_classes"),
    *("frameworks.ignite_engines", "frameworks.dgl_graphs"),
    *("training.loaders", "training.datasets", "modules.module_building", "training.schedulers"),
    *("training.seeds", "random_draws"),
    # A wrapper answers last: only for what the module in it has not.
    *("distributed.wrappers", "distributed.wrapper_attributes", "distributed.collectives"),
    *("distributed.samplers", "distributed.processes"),
)


def register_all() -> None:
    registry.put_in_order([importlib.import_module(f"{__package__}.{name}").__name__ for name in ORDER])
