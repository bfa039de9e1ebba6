"""Where the bundled configs and data sets are: inside the package in a wheel, beside it in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
_ROOT = _PACKAGE if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent

CONFIGS = _ROOT / "configs"
DATASETS = _ROOT / "datasets"


def list_config_names() -> list[str]:
    return sorted(path.stem for path in CONFIGS.glob("*.yaml"))
