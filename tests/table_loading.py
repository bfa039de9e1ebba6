"""Loads generated tables in-process, for the tests of nnexp.data."""

import io

import openpyxl
from conftest import format_csv

from nnexp.data.loading import load_file
from nnexp.data.spec import DataSpec


def load_content(directory, content, name="data.csv", **options):
    (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_file(DataSpec(path=name, **{"target": ["kind"]} | options), directory)


def format_columns(separator=",", row_count=60, **columns):
    """Return CSV of `columns`, each repeated to `row_count`, with a noise input `z` and a target `kind`."""
    noise = [f"{row * 37 % 101 / 7 + row / 1e4:.4f}" for row in range(row_count)]
    columns |= {name: cells for name, cells in {"z": noise, "kind": "aab"}.items() if name not in columns}
    columns = {name: cells for name, cells in columns.items() if cells is not None}
    rows = ([cells[row % len(cells)] for cells in columns.values()] for row in range(row_count))
    return format_csv([list(columns), *rows], separator)


def get_input(dataset, name):
    return next(column for column in dataset.inputs if column.name == name)


def save_workbook(rows, edit=lambda book: None):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    edit(book)
    book.save(content)
    return content.getvalue()
