"""From the walk for a summary to what `--summary` says."""
