"""Where a script gets its settings: options, config files and Hydra."""
