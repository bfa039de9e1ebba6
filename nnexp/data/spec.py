"""How a config describes a data set."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

type ColumnName = str | int  # a name, or a number from 1


class ReadOptions(BaseModel):
    """The options that determine how a file is read, which `predict` has too."""

    model_config = ConfigDict(frozen=True, strict=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    sheet: str | None = None
    header: bool | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None


class DataSpec(ReadOptions):
    path: str = Field(min_length=1)
    name: str | None = None
    target: list[ColumnName] = []
    task: Literal["classification", "regression"] | None = None
    ignore: list[ColumnName] = []
    keep: list[ColumnName] = []
    categorical: list[ColumnName] = []
    numeric: list[ColumnName] = []
    missing_values: list[str] | dict[str, list[str]] | None = None
    day_first: bool | None = None
    scale: Literal["standard", "minmax", "none"] = "standard"

    test: str | None = None
    test_fraction: float | None = Field(None, ge=0, lt=1)
    folds: int | None = Field(None, ge=2, le=10_000)
    split: ColumnName | None = None
    group: ColumnName | Literal[False] | None = None  # None: inferred; False: rows are independent
    time: ColumnName | None = None
    split_seed: int = Field(0, ge=0)
    train_on_validation: bool = True


COLUMN_LISTS = ("target", "ignore", "keep", "categorical", "numeric")
SPLITS = ("test", "test_fraction", "folds", "split")  # at most one may be given
# These only parse a file. Changing one corrects every variant of its data set, and creates none.
PARSING_OPTIONS = {"header", "decimal", "encoding", "day_first"}
TEST_FRACTION = 0.25
