"""An experiment runner for small neural networks."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from nnexp.version import __version__ as __version__

if TYPE_CHECKING:
    from nnexp.activations import Activation
    from nnexp.api import evaluate, export, load_curves, load_paths, load_predictions, load_runs, run
    from nnexp.errors import InputError, RunsFailed
    from nnexp.estimators import CompactClassifier as CompactClassifier
    from nnexp.estimators import CompactRegressor as CompactRegressor
    from nnexp.model.predictor import load_model
    from nnexp.trainers.initializers import Initializer
    from nnexp.trainers.method import Fit, NetworkMethod
    from nnexp.trainers.optimizers.update_rule import UpdateRule
    from nnexp.trainers.pruning.saliency import Saliency
    from nnexp.trainers.training_run import IterativeMethod

__all__ = [
    "Activation",
    "Fit",
    "Initializer",
    "InputError",
    "IterativeMethod",
    "NetworkMethod",
    "RunsFailed",
    "Saliency",
    "UpdateRule",
    "evaluate",
    "export",
    "load_curves",
    "load_model",
    "load_paths",
    "load_predictions",
    "load_runs",
    "run",
]

# Imported on first use, so that `nnexp --help` does not wait for NumPy.
_MODULE_BY_NAME = {
    "Activation": "activations",
    "Initializer": "trainers.initializers",
    "Saliency": "trainers.pruning.saliency",
    "Fit": "trainers.method",
    "InputError": "errors",
    "IterativeMethod": "trainers.training_run",
    "NetworkMethod": "trainers.method",
    "RunsFailed": "errors",
    "UpdateRule": "trainers.optimizers.update_rule",
    "load_curves": "api",
    "load_paths": "api",
    "load_runs": "api",
    "run": "api",
    "evaluate": "api",
    "export": "api",
    "load_predictions": "api",
    "load_model": "model.predictor",
    # These need scikit-learn, so `import *` leaves them out.
    "CompactClassifier": "estimators",
    "CompactRegressor": "estimators",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'nnexp' has no attribute {name!r}")
    return getattr(import_module(f"nnexp.{_MODULE_BY_NAME[name]}"), name)
