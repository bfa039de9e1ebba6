"""`compact` beside trees on large tables: gradient boosting, and emlearn on an emulated Cortex-M0.

Each table has one split and one seed, and each result is cached as JSON.
"""

import json
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import peer_emlearn
import peer_sklearn
from accuracy_report import format_mean, format_table
from accuracy_runs import load_holdout
from cortex_m0 import link_program
from heldout_tables import Table

from nnexp.config.defaults import resolve_defaults
from nnexp.data.dataset import Dataset
from nnexp.data.encoding import get_raw_values
from nnexp.model.exporters.c_header import encode_c_header
from nnexp.model.exporters.integer_header import encode_integer_header, quantize_model
from nnexp.model.model import Model, build_model
from nnexp.trainers.fitting import fit_methods
from nnexp.trainers.pruning.compact import Compact

type Result = dict[str, Any]
type Results = dict[str, dict[str, Result]]  # by table, then by method

FLASH_BUDGET, FOREST_BUDGET = 1024, 4096


def score_predictions(dataset: Dataset, predictions: np.ndarray) -> float:
    """Return the test accuracy in percent, or the RMSE."""
    labels = dataset.build_split(0, 0.0).test.labels
    if dataset.regression:
        return float(np.sqrt(np.mean((predictions - labels[0]) ** 2)))
    return float(100 * np.mean(predictions == labels))


def run_boosting(dataset: Dataset) -> Result:
    split = dataset.build_split(0, 0.0)
    labels = split.train.labels[0] if dataset.regression else split.train.labels
    model, size = peer_sklearn.fit_gradient_boosting(split.train.inputs[:-1].T, labels, dataset.regression)
    return {"score": score_predictions(dataset, model.predict(split.test.inputs[:-1].T)), "size": size}


def run_emlearn(dataset: Dataset, budget: int) -> Result:
    split = dataset.build_split(0, 0.0)
    inputs, test_inputs = (
        peer_emlearn.bin_inputs(split.train.inputs[:-1].T, rows.inputs[:-1].T)
        for rows in (split.train, split.test)
    )
    program, description = peer_emlearn.fit_within_flash(inputs, split.train.labels, budget)
    return {
        "integer_score": score_predictions(dataset, program.run(test_inputs, np.int32)[:, 0]),
        "bytes": program.flash_bytes,
        "instructions": program.count_instructions(test_inputs),
        "model": description,
    }


def run_compact(dataset: Dataset, **settings: Any) -> Result:
    method = Compact(**resolve_defaults(Compact, dataset.info, settings) | settings)
    split = dataset.build_split(0, 0.0, method.input_transform)
    (fit,) = fit_methods(split, [(method, range(1))])
    model = build_model(fit.network, fit.weights[0], split.describe_encoding(), {"settings": settings})
    columns, test_rows = (
        {column.name: column for column in dataset.inputs},
        dataset.get_row_indices(0, 0.0)[2],
    )
    raw = np.array([get_raw_values(each, columns[each.name])[test_rows] for each in model.inputs], float)
    expected = (
        model.predict_values(raw)[0]
        if dataset.regression
        else model.select_classes(model.compute_outputs(raw))
    )
    predictions, result = emulate_headers(model, np.ascontiguousarray(raw.T, np.float32))
    differences = (predictions - expected) / model.targets[0].scale if dataset.regression else None
    return result | {
        "score": score_predictions(dataset, expected),
        "size": model.weight_count,
        "layers": model.network.sizes[1:-1],
        "integer_score": score_predictions(dataset, predictions),
        "disagreement": 100
        * float(
            np.mean(predictions != expected) if differences is None else np.sqrt(np.mean(differences**2))
        ),
    }


def emulate_headers(model: Model, rows: np.ndarray) -> tuple[np.ndarray, Result]:
    """Return the integer header's predictions for `rows`, and the bytes and instructions of both headers."""
    header, float_header = (
        encode(model, "m", lambda message: None).decode()
        for encode in (encode_integer_header, encode_c_header)
    )
    quantizer = link_program(header + "void run(const float *x, int16_t *y) { m_quantize(x, y); }")
    inputs = quantizer.run(rows, np.int16, len(model.inputs))
    if model.classes:
        entry = "void run(const {} *x, int *y) {{ *y = m_classify(x); }}"
        # The flash includes the probabilities, which the trees do not compute.
        kept = "void keep(const int16_t *x, int16_t *y) { m_predict(x, y); }"
        program = link_program(header + entry.format("int16_t") + kept, "-nostdlib", "-Wl,-u,keep")
        predictions = program.run(inputs, np.int32)[:, 0]
    else:
        entry = "void run(const {0} *x, {0} *y) {{ m_predict(x, y); }}"
        program = link_program(header + entry.format("int16_t"), "-nostdlib")
        dequantizer = link_program(header + "void run(const int16_t *x, float *y) { m_dequantize(x, y); }")
        predictions = dequantizer.run(program.run(inputs, np.int16), np.float32)[:, 0]
    float_program = link_program(float_header + entry.format("float"))
    return predictions, {
        "bytes": program.flash_bytes,
        "weight_bits": quantize_model(model).weight_bits,
        "instructions": program.count_instructions(inputs),
        "float_bytes": float_program.flash_bytes,
        "float_instructions": float_program.count_instructions(rows),
    }


METHODS: dict[str, Callable[[Dataset], Result]] = {"boosting": run_boosting, "compact": run_compact}
CLASSIFICATION_METHODS: dict[str, Callable[[Dataset], Result]] = {
    "compact_flash": partial(run_compact, flash_budget=FLASH_BUDGET),
    "emlearn_small": partial(run_emlearn, budget=FLASH_BUDGET),
    "emlearn_large": partial(run_emlearn, budget=FOREST_BUDGET),
}


def run_table(table: Table, is_regression: bool, cache: Path) -> dict[str, Result]:
    with tempfile.TemporaryDirectory() as directory:
        dataset = load_holdout(table, is_regression, Path(directory))
    results = {}
    for name, run in (METHODS if is_regression else METHODS | CLASSIFICATION_METHODS).items():
        version = Compact.version if name.startswith("compact") else "peer"
        path = cache / f"{dataset.name}-{dataset.digest}-{name}-{version}.json"
        if not path.exists():
            path.write_text(json.dumps(run(dataset)))
        results[name] = json.loads(path.read_text())
    return results


def format_report(classification: Results, regression: Results) -> str:
    results = classification | regression
    accuracy_rows = [
        [
            name,
            *(
                f"{result[method]['score']:{'.1f' if name in classification else '.4g'}}"
                for method in METHODS
            ),
            *(f"{result[method]['size']:,}" for method in METHODS),
            *(
                f"{result['compact'][key]:,.0f}"
                for key in ("bytes", "float_bytes", "instructions", "float_instructions")
            ),
            f"{result['compact']['disagreement']:.2f}",
        ]
        for name, result in results.items()
    ]
    flash_rows = [
        [
            name,
            *(f"{result[method]['integer_score']:.1f}" for method in CLASSIFICATION_METHODS),
            *(
                f"{result[method][key]:,.0f}"
                for key in ("bytes", "instructions")
                for method in CLASSIFICATION_METHODS
            ),
        ]
        for name, result in classification.items()
    ]
    accuracy_headings = [
        "Table",
        "Boosting: % or RMSE",
        "`compact`",
        "Nodes",
        "Weights",
        "Bytes: integer",
        "Float",
    ]
    accuracy_headings += ["Instructions: integer", "Float", "Disagreement %"]
    flash_headings = [
        text
        for measure in ("%", "Bytes", "Instructions")
        for text in (f"{measure}: `compact`", "Trees, 1 kB", "Trees, 4 kB")
    ]
    return "\n\n".join(
        [
            format_table(accuracy_headings, accuracy_rows),
            format_table(["Table", *flash_headings], flash_rows),
            format_table(["Measure", "Result"], _list_measures(classification, regression)),
        ]
    )


def _list_measures(classification: Results, regression: Results) -> Iterator[list[str]]:
    def collect(results: Results, method: str, key: str) -> np.ndarray:
        return np.array([result[method][key] for result in results.values()])

    results = classification | regression
    if classification:
        gaps = collect(classification, "compact", "score") - collect(classification, "boosting", "score")
        yield ["Accuracy over boosting's, mean points", format_mean(gaps, "+.2f")]
        scores = collect(classification, "compact_flash", "integer_score")
        for method, budget in (("emlearn_small", FLASH_BUDGET), ("emlearn_large", FOREST_BUDGET)):
            gaps = scores - collect(classification, method, "integer_score")
            yield [f"Within {FLASH_BUDGET:,} bytes, over trees of {budget:,}", format_mean(gaps, "+.2f")]
    if regression:
        ratios = collect(regression, "compact", "score") / collect(regression, "boosting", "score")
        yield ["RMSE, mean ratio to boosting's", format_mean(ratios, ".3f")]
    ratios = collect(results, "compact", "size") / collect(results, "boosting", "size")
    yield ["Weights, median ratio to boosting's nodes", f"{np.median(ratios):.3f}"]
    models = [each for result in results.values() for each in result.values() if "disagreement" in each]
    speedups = [each["float_instructions"] / each["instructions"] for each in models]
    yield ["Instructions, float over integer", f"median {np.median(speedups):.0f}, least {min(speedups):.0f}"]
    yield [
        "Greatest disagreement, % of rows or of the sd",
        f"{max(each['disagreement'] for each in models):.2f}",
    ]
