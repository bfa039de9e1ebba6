"""The typed schema of model.json, for formats 1 to 3. docs/models.md describes it."""

from collections import Counter
from collections.abc import Iterator
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, Discriminator, Field, Tag

from nnexp.activations import ACTIVATIONS, OutputActivation

FORMAT = 3

type Matrix = list[list[float]]
type PositiveFloat = Annotated[float, Field(gt=0)]
type FieldError = tuple[str, str]  # the path of a field, and what is wrong with it


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class AsinhRecord(Record):
    center: float
    width: PositiveFloat


class NumericRecord(Record):
    name: str
    fill: float
    asinh: AsinhRecord | None = None
    offset: float
    scale: PositiveFloat
    units: list[Literal["value", "missing"]] = ["value"]
    range: Annotated[list[float], Field(min_length=2, max_length=2)] | None = None

    @property
    def unit_count(self) -> int:
        return len(self.units)

    def find_errors(self) -> Iterator[FieldError]:
        if self.units not in (["value"], ["missing"], ["value", "missing"]):
            yield "units", "must list value, missing, or both in that order"


class CategoricalRecord(Record):
    name: str
    levels: list[str]
    spellings: dict[str, int]
    units: list[int] | None = None

    @property
    def unit_count(self) -> int:
        return len(self.levels if self.units is None else self.units)

    def find_errors(self) -> Iterator[FieldError]:
        for field, indices in (("spellings", self.spellings.values()), ("units", self.units or ())):
            if invalid := [index for index in indices if not 0 <= index < len(self.levels)]:
                yield field, f"has the index {invalid[0]}, but there are {len(self.levels)} levels"


COLUMN_TAGS = NUMERIC_TAG, CATEGORICAL_TAG = "<numeric>", "<categorical>"


def _get_column_tag(record: Any) -> str:
    return CATEGORICAL_TAG if isinstance(record, dict) and "levels" in record else NUMERIC_TAG


type ColumnRecord = Annotated[
    Annotated[NumericRecord, Tag(NUMERIC_TAG)] | Annotated[CategoricalRecord, Tag(CATEGORICAL_TAG)],
    Discriminator(_get_column_tag),
]


class ReadingRecord(Record):
    type: Literal["number", "category", "date"]
    decimal: Literal[".", ","] | None = None
    missing_values: list[str] | None = None
    case_sensitive: bool | None = None
    day_first: bool | None = None


class LayerRecord(Record):
    activation: str
    weights: Matrix = Field(min_length=1)
    biases: list[float]


class ScoresRecord(Record):
    """The keys of `origin` that descriptions of a model read. It has others."""

    model_config = ConfigDict(extra="ignore")

    train_accuracy: float | None = None
    train_balanced_accuracy: float | None = None
    train_auc: float | None = None
    train_rmse: float | None = None
    test_accuracy: float | None = None
    test_balanced_accuracy: float | None = None
    test_auc: float | None = None
    test_rmse: float | None = None
    baseline: dict[str, float | bool] = {}
    recalls: dict[str, float] = {}
    settings: dict[str, Any] = {}
    before_refit: ScoresRecord | None = None


class CalibrationRecord(Record):
    prediction_quantiles: list[float] = Field(min_length=2)
    errors: list[Annotated[float, Field(ge=0)]]


class ModelRecord(Record):
    format: int = Field(ge=1)
    nnexp: str
    task: Literal["classification", "regression"]
    origin: ScoresRecord
    importances: dict[str, float] | None = None
    inputs: list[ColumnRecord]
    unused_inputs: list[str]
    positions: list[str] | None
    reading: dict[str, ReadingRecord] | None = None
    targets: list[ColumnRecord] = Field(min_length=1)
    layers: list[LayerRecord] = Field(min_length=1)
    shortcuts: Matrix | None = None
    threshold: Annotated[float, Field(ge=0, le=1)] | None = None
    lower_bounds: list[float | None] | None = None
    calibrations: list[CalibrationRecord] | None = None

    def find_errors(self) -> Iterator[FieldError]:
        """Yield the inconsistencies between fields."""
        for field, columns in (("inputs", self.inputs), ("targets", self.targets)):
            for index, column in enumerate(columns):
                yield from ((f"{field}[{index}].{key}", problem) for key, problem in column.find_errors())
        for name, count in Counter(column.name for column in self.inputs).items():
            if count > 1:
                yield "inputs", f"names the column '{name}' {count} times"
        yield from self._find_layer_errors()
        is_categorical = [isinstance(target, CategoricalRecord) for target in self.targets]
        if is_categorical != ([True] if self.task == "classification" else [False] * len(self.targets)):
            yield "targets", f"does not describe a {self.task}"
        expected_count = sum(target.unit_count for target in self.targets)
        if self.threshold is not None and (self.task, expected_count) != ("classification", 2):
            yield "threshold", "needs two classes"
        for field, values in (("lower_bounds", self.lower_bounds), ("calibrations", self.calibrations)):
            if values is not None and (self.task, expected_count) != ("regression", len(values)):
                yield field, "needs one value for each target of a regression"
        output_count = len(self.layers[-1].weights)
        is_binary = is_categorical[0] and (expected_count, output_count) == (2, 1)
        if output_count != expected_count and not is_binary:
            yield (
                f"layers[{len(self.layers) - 1}].weights",
                f"has {output_count} rows, expected {expected_count}",
            )

    def _find_layer_errors(self) -> Iterator[FieldError]:
        input_count = fan_in = sum(column.unit_count for column in self.inputs)
        for index, layer in enumerate(self.layers):
            yield from _find_width_errors(f"layers[{index}].weights", layer.weights, fan_in)
            fan_in = len(layer.weights)
            if len(layer.biases) != fan_in:
                yield f"layers[{index}].biases", f"has {len(layer.biases)} values, expected {fan_in}"
            allowed = tuple(ACTIVATIONS) if index == 0 else (self.layers[0].activation,)
            if layer is self.layers[-1]:
                allowed = get_args(OutputActivation)
            if layer.activation not in allowed:
                yield f"layers[{index}].activation", f"is {layer.activation}, expected {' or '.join(allowed)}"
        if self.shortcuts is not None:
            yield from _find_width_errors("shortcuts", self.shortcuts, input_count)
            if len(self.shortcuts) != fan_in:
                yield "shortcuts", f"has {len(self.shortcuts)} rows, expected {fan_in}"
            if len(self.layers) == 1:
                yield "shortcuts", "needs a hidden layer"


def _find_width_errors(field: str, matrix: Matrix, expected_width: int) -> Iterator[FieldError]:
    for width in {len(row) for row in matrix} - {expected_width}:
        yield field, f"has {width} columns, expected {expected_width}"
