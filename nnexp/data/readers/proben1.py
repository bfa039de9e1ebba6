"""Reads a PROBEN1 file: seven key=value lines, then the training, validation and test rows."""

import numpy as np

from nnexp.data.readers.raw_columns import RawColumn, RawNumberColumn
from nnexp.data.readers.raw_table import RawTable
from nnexp.data.schema import ColumnSchema
from nnexp.errors import InputError

HEADER_LINE_COUNT = 7


def read_proben1(file: str, text: str) -> RawTable:
    lines = [(number, line) for number, line in enumerate(text.splitlines(), 1) if line.strip()]
    header, body = lines[:HEADER_LINE_COUNT], lines[HEADER_LINE_COUNT:]
    try:
        counts = {key.strip(): int(value) for key, value in (line.split("=") for _, line in header)}
        input_count, output_count = (
            counts[f"bool_{side}"] + counts[f"real_{side}"] for side in ("in", "out")
        )
        partitions = [
            partition
            for partition in ("training", "validation", "test")
            for _ in range(min(counts[f"{partition}_examples"], len(lines)))
        ]
        values = np.array([line.split() for _, line in body], float)
        values = values.reshape(len(partitions), input_count + output_count)
    except KeyError, ValueError:
        raise InputError(
            f"{file}: not a PROBEN1 file: seven key=value lines, then the rows that they declare."
        ) from None
    outputs = values[:, input_count:]
    is_one_hot = output_count > 1 and np.isin(outputs, (0, 1)).all() and (outputs.sum(axis=1) == 1).all()
    targets = (
        {"class": outputs.argmax(axis=1) + 1}
        if is_one_hot
        else {f"y{index + 1}": outputs[:, index] for index in range(output_count)}
    )
    columns = {f"x{index + 1}": values[:, index] for index in range(input_count)} | targets
    return RawTable(
        file,
        {name: RawNumberColumn(columns[name]) for name in columns} | {"split": RawColumn(partitions)},
        lambda row: f"{file}:{body[row][0]}",
        declared={"class": ColumnSchema("category")} if is_one_hot else {},
        outputs=list(targets),
        default_target=list(targets),
        split="split",
    )
