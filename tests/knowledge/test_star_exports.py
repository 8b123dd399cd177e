"""The table of what `from torch.nn import *` and its kin bind, against real torch."""

import importlib

from torchlint.syntax.names import star_exports


def test_star_exports_are_what_torch_exports():
    for module_name, names in star_exports().items():
        module = importlib.import_module(module_name)
        assert names <= set(getattr(module, "__all__", None) or vars(module)), module_name
