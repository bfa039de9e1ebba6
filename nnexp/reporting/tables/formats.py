"""Tables as text and Markdown, and records as CSV and JSON. A user's text stays text in each."""

import json
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from math import isfinite
from typing import Any

import tabulate

from nnexp.reporting.tables.table import TERMINAL_WIDTH, Bold, Table

tabulate.MIN_PADDING = 0  # a heading adds no padding to its column

_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]|$~&#<]|(?<![^\W_])_|_(?![^\W_])|^>|(?<=[a-z])>")


def render_text(tables: list[Table]) -> str:
    return "\n".join(map(_render_text_table, tables))


def _render_text_table(table: Table) -> str:
    header = table.header
    widths = [max(map(len, column)) for column in zip(*table.rows, strict=True)]
    full_width = sum(max(len(heading), width) + 2 for heading, width in zip(header, widths, strict=True)) - 2
    if full_width > TERMINAL_WIDTH:
        header = [
            textwrap.fill(heading, max(width, 1), break_long_words=False)
            for heading, width in zip(header, widths, strict=True)
        ]
    rows: list[list[str]] = []
    for index, row in enumerate(table.rows):
        rows += [[""] * len(row), row] if index in table.breaks else [row]
    body = tabulate.tabulate(rows, header, "simple", disable_numparse=True, colalign=_get_alignment(table))
    blocks = [
        _wrap_paragraphs([table.title, table.caption]),
        "\n".join(map(str.rstrip, body.splitlines())),
        _wrap_paragraphs(table.notes),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _wrap_paragraphs(paragraphs: list[str]) -> str:
    return "\n".join(
        textwrap.fill(paragraph, TERMINAL_WIDTH, break_on_hyphens=False)
        for paragraph in paragraphs
        if paragraph
    )


def render_markdown(tables: list[Table]) -> str:
    parts = []
    for table in tables:
        rows = [
            [f"**{_escape_markdown(c)}**" if isinstance(c, Bold) else _escape_markdown(c) for c in row]
            for row in table.rows
        ]
        header = list(map(_escape_markdown, table.header))
        body = tabulate.tabulate(rows, header, "pipe", disable_numparse=True, colalign=_get_alignment(table))
        parts.append(f"### {_escape_markdown(table.title)}\n")
        parts += [_escape_markdown(table.caption) + "\n"] if table.caption else []
        parts.append(f"{body}\n")
        parts += [_escape_markdown(" ".join(table.notes_with_bold)) + "\n"] if table.notes_with_bold else []
    return "\n".join(parts)


def _escape_markdown(text: str) -> str:
    entities = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}
    return _MARKDOWN_SYNTAX.sub(lambda match: entities.get(match[0], f"\\{match[0]}"), text)


def _get_alignment(table: Table) -> list[str]:
    return ["left" if table.is_left_aligned(index) else "right" for index in range(len(table.header))]


def to_json_value(value: Any) -> Any:
    return None if isinstance(value, float) and not isfinite(value) else value


def iterate_json_chunks(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> Iterator[str]:
    """Yield a list of objects, one per line. The values of `rows` have passed through `to_json_value`."""
    encode, separator = json.JSONEncoder(allow_nan=False, ensure_ascii=False).encode, "\n"
    yield "["
    for row in rows:
        yield separator + encode(dict(zip(header, row, strict=True)))
        separator = ",\n"
    yield "\n]\n"
