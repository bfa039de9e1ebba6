"""How each column's text was read. A model stores it, so that `predict` reads new rows in the same way."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Self

type ColumnType = Literal["number", "category", "date"]

_OPTIONAL_KEYS = ("decimal", "missing_values", "case_sensitive", "day_first")


@dataclass(frozen=True)
class ColumnSchema:
    type: ColumnType
    decimal: str | None = None  # None where the training data did not show its decimal mark
    missing_values: list[str] | None = None  # None for the default markers
    case_sensitive: bool | None = None
    day_first: bool | None = None


# For a source that declares its levels: no text is a missing value, and no two spellings are merged.
EXACT_LEVELS = ColumnSchema("category", missing_values=[], case_sensitive=True)


@dataclass(frozen=True)
class Schema:
    columns: dict[str, ColumnSchema] = field(default_factory=dict)  # empty for a format-1 model

    def to_record(self) -> dict[str, Any]:
        return {
            name: {"type": column.type}
            | {key: value for key in _OPTIONAL_KEYS if (value := getattr(column, key)) is not None}
            for name, column in self.columns.items()
        }

    @classmethod
    def from_record(cls, record: Mapping[str, Any] | None) -> Self:
        """Invert `to_record`. `record` is None in format 1."""
        return cls(
            {
                name: ColumnSchema(column["type"], **{key: column.get(key) for key in _OPTIONAL_KEYS})
                for name, column in dict(record or {}).items()
            }
        )
