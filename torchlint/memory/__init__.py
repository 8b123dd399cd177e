"""Torch on paper: tensors that have a size and no values. It knows nothing of the walk."""
