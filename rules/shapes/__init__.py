"""Sizes and dtypes."""
