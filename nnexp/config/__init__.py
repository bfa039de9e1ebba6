"""From a config and the command line's overrides to an experiment: its cells and seeds."""
