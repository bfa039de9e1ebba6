"""The options of the bundled data files, which are loaded like a user's."""

import tomllib

from nnexp import bundled

_CATALOG = tomllib.loads((bundled.DATASETS / "catalog.toml").read_text(encoding="utf-8"))

TABLES = {name: {"path": f"{name}.csv", **options} for name, options in _CATALOG["drawn_split"].items()}
BUNDLED = _CATALOG["published_split"] | TABLES
SPLIT_OPTIONS = ("folds", "split_seed")  # that a config may give for one of `TABLES`
