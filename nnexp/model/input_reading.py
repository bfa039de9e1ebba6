"""Reads the records of a file, a DataFrame or an array as a model's raw values."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from nnexp.data.columns import MISSING, UNSEEN
from nnexp.data.dataset import Dataset
from nnexp.data.encoding import ROUNDING_TOLERANCE, NumericScaler, OneHotEncoder, get_raw_values
from nnexp.data.model_inputs import RecordLayout, Records, read_records
from nnexp.data.readers.frame import Table
from nnexp.data.spec import ReadOptions
from nnexp.errors import ErrorCollector, InputError, Notify, format_count, format_list
from nnexp.model.model import Model
from nnexp.network import Array


def read_model_records(model: Model, source: Path | Table, options: ReadOptions | None = None) -> Records:
    """Read `source`, a path, DataFrame or array, with the column types that `model` was trained on."""
    inputs, targets = ([encoder.name for encoder in part] for part in (model.inputs, model.targets))
    layout = RecordLayout(inputs, inputs + targets + model.unused_inputs, targets, model.positions)
    return read_records(source, model.schema, layout, options)


def get_dataset_values(model: Model, dataset: Dataset, rows: Array) -> Array:
    """Return the raw values (len(model.inputs), len(rows)) of `rows` of the model's own data set."""
    columns = {column.name: column for column in dataset.inputs}
    raw = np.empty((len(model.inputs), len(rows)))
    for encoder, values in zip(model.inputs, raw, strict=True):
        column = columns[encoder.name]
        values[:] = get_raw_values(encoder, replace(column, values=column.values[rows]))
    return raw


def read_raw_values(model: Model, records: Records, notify: Notify, notify_missing: Notify) -> Array:
    """Return the raw values (len(model.inputs), row_count) of `records`.

    `notify` receives the counts of unseen categories and of far-out-of-range numbers, and `notify_missing`
    the counts of missing values.
    """
    raw, errors = np.empty((len(model.inputs), records.row_count)), ErrorCollector()
    for encoder, values in zip(model.inputs, raw, strict=True):
        with errors.collect_errors():
            if isinstance(encoder, OneHotEncoder):
                values[:] = _read_level_indices(encoder, records, notify)
                missing_count, treatment = (values == MISSING).sum(), "encoded as no category"
            else:
                values[:] = _read_numbers(encoder, records)
                _report_outliers(encoder, values, notify)
                missing_count = np.isnan(values).sum()
                treatment = (
                    "encoded as missing" if encoder.has_missing_unit else "filled with the training mean"
                )
            if missing_count:
                notify_missing(
                    f"{encoder.name}: {format_count(int(missing_count), 'missing cell')}, {treatment}."
                )
    errors.raise_if_any()
    return raw


def _read_numbers(encoder: NumericScaler, records: Records) -> Array:
    """Return the values (row_count,) of a numeric column. One that held 0 and 1 also takes booleans."""
    try:
        return records.read_numbers(encoder.name)
    except InputError:
        if encoder.training_range not in ((0, 0), (0, 1), (1, 1)):
            raise
        indices = records.read_levels(encoder.name, {"False": 0, "True": 1}).indices
        if (indices == UNSEEN).any() or (indices == MISSING).all():
            raise
        return np.where(indices == MISSING, np.nan, indices)


def _read_level_indices(encoder: OneHotEncoder, records: Records, notify: Notify) -> Array:
    match = records.read_levels(encoder.name, encoder.spellings)
    if unseen_count := int((match.indices == UNSEEN).sum()):
        notify(
            f"{encoder.name}: {format_count(unseen_count, 'row')} with a category unseen in training "
            f"({format_list(match.unseen, 5)}), treated as missing."
        )
    return match.indices


def _report_outliers(encoder: NumericScaler, values: Array, notify: Notify) -> None:
    """Count the values that are further outside the training range than that range is wide."""
    if encoder.training_range is None:
        return
    low, high = encoder.training_range
    margin = max(high - low, ROUNDING_TOLERANCE * abs(high))
    if len(outliers := values[(values < low - margin) | (values > high + margin)]):
        notify(
            f"{encoder.name}: {format_count(len(outliers), 'value')} far outside the training range of "
            f"{low:.10g} to {high:.10g}, such as {outliers[0]:.10g}. Check the unit; such predictions are "
            "unreliable."
        )
