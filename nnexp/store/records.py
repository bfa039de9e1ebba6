"""The records that describe cells and batches. docs/formats.md lists their stored keys."""

from collections.abc import Callable
from dataclasses import MISSING, dataclass, field, fields
from typing import Any, ClassVar, Self

from nnexp.limits import FIRST_EVALUATION_SEED
from nnexp.network import Array, Network

type Json = dict[str, Any]

_NETWORK_KEYS = ("sizes", "activation", "output", "shortcuts")


@dataclass(frozen=True, eq=False)
class Record:
    """Stored as a JSON object with a key for each field that differs from its default."""

    _keys: ClassVar[dict[str, str]] = {}  # by field, where the key is not the field's name
    _parsers: ClassVar[dict[str, Callable[[Any], Any]]] = {}  # by field, where its type is not JSON's

    def to_json(self) -> Json:
        return {
            self._keys.get(each.name, each.name): _encode_value(value)
            for each in fields(self)
            if (value := getattr(self, each.name))
            != (each.default if each.default_factory is MISSING else each.default_factory())
        }

    @classmethod
    def from_json(cls, record: Json) -> Self:
        """Unknown keys are ignored. Raises TypeError if a required one is missing."""
        keys = {each.name: cls._keys.get(each.name, each.name) for each in fields(cls)}
        values = {name: record[key] for name, key in keys.items() if key in record}
        return cls(
            **values | {name: cls._parsers[name](values[name]) for name in values.keys() & cls._parsers}
        )

    @classmethod
    def from_json_list(cls, records: list[Json]) -> tuple[Self, ...]:
        return tuple(map(cls.from_json, records))


def _encode_value(value: Any) -> Any:
    if isinstance(value, tuple):
        return list(map(_encode_value, value))
    return value.to_json() if isinstance(value, Record) else value


@dataclass(frozen=True)
class PlannedSeeds:
    count: int  # from seed 0, for every cell
    evaluation_count: int = 0  # from `FIRST_EVALUATION_SEED`, for the selected trials

    def contains(self, seeds: Array) -> Array:
        is_evaluation = seeds >= FIRST_EVALUATION_SEED
        return (seeds < self.count) | (
            is_evaluation & (seeds < FIRST_EVALUATION_SEED + self.evaluation_count)
        )


@dataclass(frozen=True)
class DataInfo(Record):
    _keys: ClassVar = {"digest": "hash"}

    name: str
    source: Json  # the data set as the config spells it
    digest: str  # of the columns, the split and the scaling
    generated: bool
    regression: bool
    folds: int | None
    parsing_options: Json = field(default_factory=dict)  # to load the table again; no part of its identity


@dataclass(frozen=True)
class CellInfo(Record):
    _keys: ClassVar = {"non_default_names": "chosen", "version_parts": "code"}
    _parsers: ClassVar = {"data": DataInfo.from_json, "searched": tuple, "protocol_deviations": tuple}

    id: str
    method: str
    version: str
    settings: Json
    non_default_names: list[str]  # of the settings that differ from their defaults
    layers: list[int]
    data: DataInfo
    label: str | None = None
    published: Json = field(default_factory=dict)
    added_settings: Json = field(default_factory=dict)  # the value of each in a cell that predates it
    trial: int | None = None  # the index of a cell that `trials` drew
    searched: tuple[str, ...] = ()  # the settings that were drawn
    protocol: Json = field(default_factory=dict)  # the settings that all methods share under `trials`
    protocol_deviations: tuple[str, ...] = ()  # those that this method cannot follow
    version_parts: dict[str, str] = field(default_factory=dict)  # `code_versions`, with plugin components

    @property
    def code_versions(self) -> dict[str, str]:
        """The version of its method by name, and of each plugin component by `setting:name`."""
        return self.version_parts or {self.method: self.version}

    @property
    def code_key(self) -> str:
        return f"{self.method} {self.version}"


@dataclass(frozen=True)
class BatchHeader(Record):
    _keys: ClassVar = {"array_names": "arrays"}
    _parsers: ClassVar = {
        "cell": CellInfo.from_json,
        "seeds": lambda bounds: range(*bounds),
        "network": lambda record: Network(**record | {"sizes": tuple(record["sizes"])}),
        "array_names": tuple,
    }

    cell: CellInfo
    fold: int
    seeds: range
    network: Network
    encoding: Json  # from columns to inputs and targets, as in a model
    baseline: Json  # the scores of predicting the majority class or the mean
    train_row_count: int
    validation_row_count: int
    test_row_count: int
    array_names: tuple[str, ...]
    versions: dict[str, str]  # of nnexp, Python and the libraries
    machine: dict[str, str]
    cpu_seconds: float | None = None  # None in format 1

    def to_json(self) -> Json:
        record = super().to_json()
        rows = {part: record.pop(f"{part}_row_count") for part in ("train", "validation", "test")}
        network = {key: _encode_value(getattr(self.network, key)) for key in _NETWORK_KEYS}
        return record | {"seeds": [self.seeds.start, self.seeds.stop], "network": network, "rows": rows}

    @classmethod
    def from_json(cls, record: Json) -> Self:
        return super().from_json(record | {f"{part}_row_count": n for part, n in record["rows"].items()})
