"""Data sets that are computed from a formula: the classic benchmarks of small networks."""

import re

import numpy as np

from nnexp import limits
from nnexp.data.columns import CategoricalColumn, Column, NumericColumn
from nnexp.data.dataset import Dataset
from nnexp.data.splitting.splits import TEST, TRAIN, VALIDATION
from nnexp.errors import InputError
from nnexp.network import Array

DECIMAL_COUNT = 6  # rounding keeps the data hash equal on machines whose sin differs in the last bit
DESCRIPTIONS = {
    "xor": "2 inputs; 1 where they differ",
    "parityN": f"N inputs (2 to {limits.MAX_PARITY_BITS}); 1 where the count of ones is even",
    "encoderN": f"N inputs (2 to {limits.MAX_ENCODER_WIDTH}), one of them on, to be repeated at N outputs",
    "spirals": "2 inputs, 2 classes: two interlocked spirals of three turns, 194 training rows",
    "sine": "1 input: sin(2πx) on [−1, 1] with noise of sd 0.1, 100 training rows",
    "friedman1": "10 inputs, 5 of them irrelevant: Friedman's regression, noise of sd 1, 200 training rows",
}


def generate_dataset(name: str) -> Dataset | None:
    """Return the data set `name`, or None if it is not a generated one."""
    samplers = {"spirals": _sample_spirals, "sine": _sample_sine, "friedman1": _sample_friedman1}
    return samplers[name]() if name in samplers else _generate_boolean_problem(name)


def _sample_spirals() -> Dataset:
    """Lang and Witbrock's 97 points on each spiral train; two points between neighbours validate and test."""
    steps = np.concatenate([np.arange(97), np.arange(96) + 1 / 3, np.arange(96) + 2 / 3])
    angles, radii = steps * np.pi / 16, 6.5 * (104 - steps) / 104
    points = radii * np.array([np.sin(angles), np.cos(angles)])
    target = _build_class_column(np.repeat([1, 0], len(steps)), ["0", "1"])
    assignments = np.tile(np.repeat([TRAIN, VALIDATION, TEST], [97, 96, 96]), 2)
    return _build_sampled_dataset("spirals", np.hstack([points, -points]), target, assignments)


def _sample_sine() -> Dataset:
    generator = np.random.default_rng(0)
    x = generator.uniform(-1, 1, (1, 400))
    y = np.sin(2 * np.pi * x[0]) + generator.normal(0, 0.1, 400)
    target = NumericColumn("y", y.round(DECIMAL_COUNT))
    return _build_sampled_dataset("sine", x, target, np.repeat([TRAIN, VALIDATION, TEST], [100, 100, 200]))


def _sample_friedman1() -> Dataset:
    """Friedman (1991), Multivariate adaptive regression splines."""
    generator = np.random.default_rng(0)
    x = generator.uniform(0, 1, (10, 500))
    y = 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]
    target = NumericColumn("y", (y + generator.normal(0, 1, 500)).round(DECIMAL_COUNT))
    assignments = np.repeat([TRAIN, VALIDATION, TEST], [200, 100, 200])
    return _build_sampled_dataset("friedman1", x, target, assignments)


def _build_sampled_dataset(name: str, inputs: Array, target: Column, assignments: Array) -> Dataset:
    """With validation and test rows, it takes the defaults of a data file. `inputs` is (inputs, rows)."""
    columns = _build_input_columns(inputs.round(DECIMAL_COUNT) + 0.0)
    return Dataset(
        name, {"generated": name}, columns, [target], assignments, scale="standard", train_on_validation=False
    )


def _build_input_columns(inputs: Array) -> list[Column]:
    return [NumericColumn(f"x{index + 1}", row.astype(float)) for index, row in enumerate(inputs)]


def _build_class_column(labels: Array, levels: list[str]) -> CategoricalColumn:
    return CategoricalColumn("y", labels, levels, {level: index for index, level in enumerate(levels)})


def _generate_boolean_problem(name: str) -> Dataset | None:
    """The learned-slope paper's problems, with 0/1 inputs and targets. All rows train."""
    match = re.fullmatch(r"xor|(parity|encoder)([0-9]{1,18})", name)
    if not match:
        return None
    kind, size = match[1] or "xor", int(match[2] or 2)
    max_size = limits.MAX_ENCODER_WIDTH if kind == "encoder" else limits.MAX_PARITY_BITS
    if not 2 <= size <= max_size:
        raise InputError(f"{name} is past the limits of its size. Choose from {kind}2 to {kind}{max_size}.")
    if kind == "encoder":
        bits, classes = np.eye(size, dtype=int), np.arange(size)
        levels = [str(unit + 1) for unit in range(size)]
    else:
        bits = np.arange(2**size) >> np.arange(size)[::-1, None] & 1
        classes, levels = (bits.sum(axis=0) + (kind == "parity")) % 2, ["0", "1"]
    return Dataset(
        name,
        {"generated": name},
        _build_input_columns(bits),
        [_build_class_column(classes, levels)],
        np.full(len(classes), TRAIN),
        generated=True,
        output_per_class=kind == "encoder",
    )
