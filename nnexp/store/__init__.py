"""Immutable files under results/<name>/. docs/formats.md describes them."""
