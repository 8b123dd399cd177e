"""Shapes and dtypes in the walk: from values to the rules of `torchlint.shapes`, and back."""
