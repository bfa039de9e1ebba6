"""The base classes of methods that are given by their step."""

from nnexp.trainers.iterative import UpdateRule

__all__ = ["UpdateRule"]
