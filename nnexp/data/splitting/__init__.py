"""Assigns rows to training, validation and test, or to folds."""
