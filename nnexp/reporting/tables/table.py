"""A table of text that is independent of the output format."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import isfinite

TERMINAL_WIDTH = 100


class Bold(str):
    """An entry that is bold, in the formats that have bold."""


@dataclass(frozen=True)
class TableColumn:
    heading: str
    entries: list[str]
    is_text: bool = False  # text is aligned left, and numbers right


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)
    left: int = 1  # the number of leading columns that identify a row; they are aligned left
    breaks: tuple[int, ...] = ()  # indices of the rows that start a block
    text_columns: tuple[int, ...] = ()  # indices of further columns that are aligned left
    caption: str = ""  # sentences that follow the title
    bold_note: str = ""  # what bold means; a format without bold omits it
    label: str = ""  # for LaTeX's \label

    @property
    def notes_with_bold(self) -> list[str]:
        return [self.bold_note, *self.notes] if self.bold_note else self.notes

    @property
    def width(self) -> int:
        """The width as text, with each word of a heading on its own line."""
        columns = zip(self.header, *self.rows, strict=True)
        return sum(max(map(len, [*heading.split(), *entries])) + 2 for heading, *entries in columns) - 2

    def is_left_aligned(self, column_index: int) -> bool:
        return column_index < self.left or column_index in self.text_columns


def build_table(title: str, columns: Sequence[TableColumn], notes: list[str], label: str = "") -> Table:
    rows = [list(row) for row in zip(*(column.entries for column in columns), strict=True)]
    text_columns = tuple(index for index, column in enumerate(columns) if column.is_text)
    return Table(
        title, [column.heading for column in columns], rows, notes, text_columns=text_columns, label=label
    )


def mark_best(entries: list[str], losses: Sequence[float | None]) -> list[str]:
    """Return `entries` with those of the least loss as `Bold`, unless all entries tie.

    An entry whose loss is None or not finite is never marked.
    """
    least = min((loss for loss in losses if loss is not None and isfinite(loss)), default=None)
    if least is None or all(loss == least for loss in losses):
        return entries
    return [Bold(entry) if loss == least else entry for entry, loss in zip(entries, losses, strict=True)]
