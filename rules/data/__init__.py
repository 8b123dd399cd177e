"""Datasets, their splits and their loaders."""
