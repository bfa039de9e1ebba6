"""scikit-learn estimators for the `compact` method. They need the extra `sklearn`, and no results store."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from os import PathLike
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import ValidationError

from nnexp.config.defaults import resolve_defaults
from nnexp.data.columns import CategoricalColumn, Column
from nnexp.data.dataset import Dataset
from nnexp.data.encoding import NumericScaler
from nnexp.data.in_memory import build_training_dataset
from nnexp.data.number_parsing import MAX_MAGNITUDE
from nnexp.data.problem import DatasetInfo
from nnexp.errors import InputError
from nnexp.model.model import Model
from nnexp.model.predictor import Predictor
from nnexp.network import Array
from nnexp.trainers.pruning.compact import Compact
from nnexp.workflows.refit import fit_model

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils import Tags, check_array, check_consistent_length, check_random_state, column_or_1d
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError('the estimators need scikit-learn: pip install ".[sklearn]"') from error

_NUMERIC_KINDS = "biuf"

type _Task = Literal["classification", "regression"]


def _build_dataset(table: pd.DataFrame | Array, targets: Array, task: _Task, **options: Any) -> Dataset:
    """Return the training data set of `table`. `options` are those of `build_training_dataset`."""
    is_array = isinstance(table, np.ndarray)
    if table.size == 0 or (is_array and table.dtype.kind in "iuf"):
        return build_training_dataset(table, targets, task, **options)
    frame = pd.DataFrame(table).add_prefix("x") if is_array else pd.DataFrame(table)
    columns = [_convert_dtype(column.reset_index(drop=True)) for _, column in frame.items()]
    dataset = build_training_dataset(pd.concat(columns, axis=1), targets, task, **options)
    inputs = list(map(_add_float_spellings, dataset.inputs, columns, strict=True))
    return replace(dataset, inputs=inputs, positions=list(frame.columns) if is_array else None)


def _convert_dtype(column: pd.Series) -> pd.Series:
    """Return booleans and `Decimal`s as floats, and `date`s as datetimes, so that none is a category."""
    match pd.api.types.infer_dtype(column):
        case "boolean" | "decimal":
            return pd.Series(column.to_numpy(float, na_value=np.nan), name=column.name)
        case "date" | "datetime":
            return pd.to_datetime(column, utc=True)
    return column


def _add_float_spellings(column: Column, source: pd.Series) -> Column:
    """Let the level 2 of a numeric `Categorical` also match "2.0", which is how pandas writes a float."""
    if not isinstance(column, CategoricalColumn) or source.dtype != "category":
        return column
    if source.cat.categories.dtype.kind not in "iuf":
        return column
    aliases = {f"{text}.0": index for text, index in column.spellings.items() if text.lstrip("-").isdecimal()}
    return replace(column, spellings=column.spellings | aliases)


class _CompactEstimator(BaseEstimator):
    """Parameters other than `random_state` are settings of `compact`; None selects the method's default."""

    def __init__(
        self,
        *,
        weight_budget: int | None = None,
        input_budget: int | None = None,
        flash_budget: int | None = None,
        hidden: int | Sequence[int] | None = None,
        activation: str | None = None,
        shortcuts: bool | None = None,
        input_transform: str | None = None,
        restarts: int | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.weight_budget = weight_budget
        self.input_budget = input_budget
        self.flash_budget = flash_budget
        self.hidden = hidden
        self.activation = activation
        self.shortcuts = shortcuts
        self.input_transform = input_transform
        self.restarts = restarts
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def export(
        self, path: str | PathLike[str], *, threshold: float | None = None, integer: bool = False
    ) -> None:
        """Write the model as `nnexp export` does, in the format of the suffix: .json, .onnx or .h."""
        check_is_fitted(self)
        self.model_.export(path, threshold=threshold, integer=integer)

    def _fit(self, X: Any, targets: Array, task: _Task, **options: Any) -> Self:
        table = self._validate_table(X, reset=True)
        check_consistent_length(table, targets, options["groups"])
        dataset = _build_dataset(table, targets, task, **options)
        seed = self.random_state
        seed = int(seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31 - 1))
        model = fit_model(dataset, self._build_method(dataset.info), range(seed, seed + 1))
        self._column_names = [column.name for column in dataset.inputs]
        # With an encoder of no units for each unused column, a numeric X needs no copy.
        encoders = {encoder.name: encoder for encoder in model.inputs}
        unused = NumericScaler("", 0.0, 0.0, 1.0, has_value_unit=False)
        self._all_columns_model = replace(model, inputs=[encoders.get(n, unused) for n in self._column_names])
        self._uses_only_numbers = all(
            isinstance(encoder, NumericScaler) and model.schema.columns[encoder.name].type == "number"
            for encoder in model.inputs
        )
        self.model_ = Predictor(model)
        self.weight_count_ = model.weight_count
        importances = model.importances or {}
        self.feature_importances_ = np.array([importances.get(name, 0.0) for name in self._column_names])
        return self

    def _build_method(self, shape: DatasetInfo) -> Compact:
        # tolist() turns tuples into lists, and a parameter grid's NumPy scalars into Python's.
        settings = {
            name: np.array(value, ndmin=int(name == "hidden")).tolist()
            for name, value in self.get_params().items()
            if value is not None and name != "random_state"
        }
        try:
            return Compact.model_validate(resolve_defaults(Compact, shape, settings) | settings)
        except ValidationError as error:
            messages = (f"{each['loc'][0]} is {each['input']!r}: {each['msg']}." for each in error.errors())
            raise InputError(*messages) from None

    def _validate_table(self, X: Any, *, reset: bool) -> pd.DataFrame | Array:
        """Return `X` as an array or as a DataFrame, after checking its shape and column names."""
        table = X.to_pandas() if hasattr(X, "to_pandas") else X
        if not isinstance(table, pd.DataFrame):
            table = check_array(X, dtype=None, ensure_all_finite=False, estimator=self)
            if table.dtype.kind not in _NUMERIC_KINDS:
                # From X again, since NumPy turns a list of numbers and text into text.
                table = np.asarray(X, object)
        validate_data(self, table, reset=reset, skip_check_array=True)
        return table

    def _read_raw_values(self, X: Any) -> tuple[Model, Array]:
        """Return a model and the `raw` argument of its methods for `X`."""
        # scikit-learn's validation costs more than the prediction of one row, so a valid array skips it.
        if not (
            type(X) is np.ndarray
            and X.dtype.kind in _NUMERIC_KINDS
            and hasattr(self, "model_")
            and X.shape[1:] == (self.n_features_in_,)
            and not hasattr(self, "feature_names_in_")
        ):
            check_is_fitted(self)
            X = self._validate_table(X, reset=False)
        is_frame = isinstance(X, pd.DataFrame)
        dtypes = X.dtypes if is_frame else [X.dtype]
        if not self._uses_only_numbers or any(dtype.kind not in _NUMERIC_KINDS for dtype in dtypes):
            frame = pd.DataFrame(X).infer_objects().set_axis(self._column_names, axis=1)
            return self.model_.model, self.model_.read_raw_values(frame)
        raw = (X.to_numpy(float, na_value=np.nan) if is_frame else X.astype(float, copy=False)).T
        return self._all_columns_model, raw

    def _require_targets(self, y: Any) -> None:
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")


class CompactClassifier(ClassifierMixin, _CompactEstimator):
    """A small neural classifier for an array, or a DataFrame with text, categories and missing values.

    Parameters: `weight_budget`, `input_budget` and `flash_budget` limit the non-zero weights, the columns
    used and the bytes of the integer C header. `hidden`, `activation`, `shortcuts`, `input_transform` and
    `restarts` are settings of the method `compact`; None selects its default. `random_state` is the seed.

    Attributes: `classes_`, `feature_importances_` (they sum to 1), `weight_count_`, and `model_`, which is
    like the result of `nnexp.load_model`.
    """

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fit to all rows. Rows with equal `groups` stay together in the internal cross-validation."""
        self._require_targets(y)
        # scikit-learn would convert the labels of a nullable Series to floats.
        labels = column_or_1d(y.to_numpy() if isinstance(y, pd.Series) else y, warn=True)
        if missing_count := int(pd.isna(labels).sum()):
            raise InputError(f"y contains NaN or None in {missing_count:,} of its rows. Remove those rows.")
        check_classification_targets(labels)
        classes, indices = np.unique(labels, return_inverse=True)
        if len(classes) == 1:
            raise InputError("y has only one class. A classifier needs at least two.")
        self._fit(X, indices, "classification", groups=groups, class_names=list(map(str, classes)))
        self.classes_ = classes
        return self

    def predict(self, X: Any) -> Array:
        model, raw = self._read_raw_values(X)
        return self.classes_[model.select_classes(model.compute_outputs(raw))]

    def predict_proba(self, X: Any) -> Array:
        model, raw = self._read_raw_values(X)
        return model.compute_probabilities(model.compute_outputs(raw)).T


class CompactRegressor(RegressorMixin, _CompactEstimator):
    """A small neural regressor for one or several targets.

    Its parameters and attributes are those of `CompactClassifier`, without `classes_`.
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fit to all rows. Rows with equal `groups` stay together in the internal cross-validation."""
        self._require_targets(y)
        targets = check_array(y, dtype=float, ensure_2d=False, ensure_min_samples=2, input_name="y")
        if np.abs(targets).max() > MAX_MAGNITUDE:
            raise InputError(f"y has a value past the limit on magnitude, {MAX_MAGNITUDE:g}. Rescale it.")
        names = y.columns if isinstance(y, pd.DataFrame) else [y.name] if isinstance(y, pd.Series) else [None]
        target_names = None if None in list(names) else list(map(str, names))
        self._fit(X, targets, "regression", groups=groups, target_names=target_names)
        self._has_target_axis = targets.ndim == 2
        return self

    def predict(self, X: Any) -> Array:
        model, raw = self._read_raw_values(X)
        values = model.predict_values(raw)
        return values.T if self._has_target_axis else values[0]
