"""Encoders, dead-unit removal and the three model formats, on constructed networks."""

import json
import math
import re
from dataclasses import replace
from functools import reduce
from itertools import pairwise
from operator import getitem
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
from runtimes import predict_with_c, predict_with_onnxruntime, run_c_program

from nnexp import load_model
from nnexp.data.columns import NumericColumn
from nnexp.data.encoding import build_encoder, fit_encoder
from nnexp.data.input_transform import AsinhTransform
from nnexp.errors import InputError
from nnexp.model.exporters import encode_model
from nnexp.model.formulas import format_formulas
from nnexp.model.json_format import read_model
from nnexp.model.model import build_model
from nnexp.network import Network

NAN = np.nan
ROW_COUNT = 40


def make_category(name, levels):
    return {"name": name, "levels": levels, "spellings": {level: index for index, level in enumerate(levels)}}


def make_number(name, offset=0.0, scale=1.0, **fields):
    return {"name": name, "fill": offset, "offset": offset, "scale": scale, **fields}


INPUTS = [
    make_number("plain", 5.0, 2.0),
    make_category("soil", ["clay", "loess", "sand"]),
    make_number(
        "price", 2.0, 1.5, fill=30.0, asinh={"center": 3.0, "width": 9.0}, units=["value", "missing"]
    ),
    make_number("flag", units=["missing"]),
]
TARGETS = {
    "two": [make_category("y", ["no", "yes"])],
    "three": [make_category("y", ["a", "b", "c"])],
    "values": [make_number("y", 10.0, 3.0), make_number("z", -1.0, 0.5)],
}
# Task, network, and the fraction of weights that are non-zero.
CASES = {
    "shortcuts": ("three", Network((7, 4, 3, 3), "tanh", "softmax", True), 0.6),
    "binary": ("two", Network((7, 4, 1), "relu", "logistic", True), 0.7),
    "clipped": ("three", Network((7, 3, 3), "logistic", "linear"), 1.0),
    "clipped_binary": ("two", Network((7, 3, 1), "tanh", "linear"), 1.0),
    "independent": ("three", Network((7, 3, 3), "tanh", "logistic"), 0.8),
    "regression": ("values", Network((7, 5, 4, 2), "tanh", "linear", True), 0.5),
    "sparse": ("values", Network((7, 5, 4, 2), "logistic", "linear", True), 0.2),
    "linear": ("two", Network((7, 1), "tanh", "logistic"), 1.0),
    "constant": ("two", Network((7, 3, 1), "tanh", "logistic"), 0.0),
    "gelu": ("three", Network((7, 4, 3, 3), "gelu", "softmax"), 0.8),
    "silu": ("values", Network((7, 4, 2), "silu", "linear", True), 0.8),
    "softsign": ("two", Network((7, 4, 1), "softsign", "logistic"), 0.8),
    "sine": ("values", Network((7, 4, 2), "sine", "linear"), 0.8),
}


def make_model(network, weights, inputs, targets, reading=None):
    encoding = {"inputs": inputs, "targets": targets, "positions": None, "reading": reading}
    return build_model(network, np.asarray(weights, float), encoding, {"method": "test", "dataset": "table"})


def write_model(model, path):
    path.write_bytes(encode_model(model, path, pytest.fail))
    return path


def make_columns():
    generator = np.random.default_rng(0)
    return {
        "plain": np.append(generator.normal(5, 2, ROW_COUNT - 1), NAN),
        "soil": generator.choice([0, 1, 2, -1], ROW_COUNT).astype(float),
        "price": np.append([NAN, -999, -40, 1e6], generator.lognormal(3, 2, ROW_COUNT - 4)),
        "flag": generator.choice([1, NAN], ROW_COUNT),
    }


def compute_expected(task, network, weights, columns):
    """Follow docs/models.md for `INPUTS`, on the unsimplified network. Return (row_count, output_count)."""
    is_missing = np.isnan(columns["price"]) | (columns["price"] == -999)
    values = inputs = np.array(
        [
            np.nan_to_num((columns["plain"] - 5) / 2),
            *(columns["soil"] == index for index in range(3)),
            (np.arcsinh((np.where(is_missing, 30, columns["price"]) - 3) / 9) - 2) / 1.5,
            is_missing,
            np.isnan(columns["flag"]),
        ]
    )
    functions = {
        "tanh": np.tanh,
        "relu": lambda net: net.clip(0),
        "logistic": lambda net: 1 / (1 + np.exp(-net)),
        "gelu": lambda net: net / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (net + 0.044715 * net**3))),
        "silu": lambda net: net / (1 + np.exp(-net)),
        "softsign": lambda net: net / (1 + np.abs(net)),
        "sine": np.sin,
        "linear": lambda net: net,
        "softmax": lambda net: np.exp(net) / np.exp(net).sum(axis=0),
    }
    for layer in network.layers(weights):
        net = layer[:, :-1] @ values + layer[:, -1:]
        values = functions[network.activation](net)
    shortcut_net = network.get_shortcut_weights(weights) @ inputs if network.shortcuts else 0
    outputs = functions[network.output](net + shortcut_net).T
    if task == "values":
        return outputs * [3, 0.5] + [10, -1]
    scores = (np.hstack([1 - outputs, outputs]) if task == "two" else outputs).clip(1e-300, 1)
    return scores / scores.sum(axis=1, keepdims=True)


@pytest.fixture(scope="module")
def cases():
    """For each case its model, its raw values (with the marker −999), and the expected predictions."""
    generator, columns, built = np.random.default_rng(1), make_columns(), {}
    for name, (task, network, density) in CASES.items():
        weights = generator.normal(size=network.size) * (generator.random(network.size) < density)
        reading = {"price": {"type": "number", "missing_values": ["", "-999"]}}
        model = make_model(network, weights, INPUTS, TARGETS[task], reading)
        raw = np.array([columns[encoder.name] for encoder in model.inputs]).reshape(-1, ROW_COUNT)
        built[name] = model, raw, compute_expected(task, network, weights, columns)
    return built


@pytest.mark.parametrize("name", CASES)
def test_json_round_trip_predicts_the_expected_values(cases, name, tmp_path):
    model, raw, expected = cases[name]
    model, raw = read_model(write_model(model, tmp_path / "m.json")), np.where(raw == -999, NAN, raw)
    actual = (
        model.compute_probabilities(model.compute_outputs(raw))
        if model.classes
        else model.predict_values(raw)
    )
    np.testing.assert_allclose(actual.T, expected, rtol=1e-9, atol=1e-14)


@pytest.mark.parametrize("name", CASES)
def test_onnx_predicts_the_expected_values(cases, name, tmp_path):
    model, _, expected = cases[name]
    path, columns = write_model(model, tmp_path / "m.onnx"), make_columns()
    onnx.checker.check_model(path, full_check=True)
    columns["soil"] = np.array(["clay", "loess", "sand", "peat"], object)[columns["soil"].astype(int)]
    actual = predict_with_onnxruntime(path, columns)[-1]
    np.testing.assert_allclose(actual, expected if model.inputs else expected[:1], rtol=1e-7, atol=1e-12)


@pytest.mark.parametrize("scale", [1e-60, 1e60])
def test_onnx_is_accurate_outside_the_range_of_float32(scale, tmp_path):
    column, target = make_number("x", scale, scale), make_number("y", 5 * scale, scale)
    model = make_model(Network((1, 1), "tanh", "linear"), [2, 0], [column], [target])
    (actual,) = predict_with_onnxruntime(write_model(model, tmp_path / "m.onnx"), {"x": [0, 3 * scale]})
    np.testing.assert_allclose(actual[:, 0] / scale, [3, 9])


def evaluate_formulas(text, variables):
    namespace = {name: getattr(math, name) for name in ("asinh", "exp", "isnan", "sin", "tanh")} | variables
    exec(text, namespace)
    return namespace


@pytest.mark.parametrize("name", CASES)
def test_the_formulas_give_the_expected_values_to_their_stated_precision(cases, name):
    model, _, expected = cases[name]
    text, columns = format_formulas(model), make_columns()
    columns["soil"] = np.array(["clay", "loess", "sand", "peat"])[columns["soil"].astype(int)]
    columns["price"][1], columns["plain"][-1] = NAN, 5  # as the comments say for missing values
    names = [f"probability_{each}" for each in model.classes] if model.classes else ["y", "z"]
    tolerances = re.findall(r"by less than ([\d.]+\d)", text.replace("\n#", ""))
    for row in (0, 1, *range(4, ROW_COUNT)):
        values = evaluate_formulas(text, {key: column[row] for key, column in columns.items()})
        assert (np.abs([values[each] for each in names] - expected[row]) < np.array(tolerances, float)).all()


def test_formulas_keep_the_digits_that_a_large_offset_needs_and_names_stay_text():
    inputs = [
        make_number("start time", 1.7e9, 1e3),
        make_number("exp"),
        make_category("if", ["a')\nboom(", "b"]),
    ]
    weights = [0.123456789, 1, 1, 0, 0.2]
    model = make_model(Network((4, 1), "tanh", "logistic"), weights, inputs, TARGETS["two"]).apply_threshold(
        0.9
    )
    text = format_formulas(replace(model, origin={"dataset": "x\nboom()"}))
    assert "# start_time: the column 'start time'" in text and "# exp_2: the column 'exp'" in text
    values = evaluate_formulas(text, {"start_time": 1.7e9 + 1000, "exp_2": 0.5, "x_if": "a')\nboom("})
    assert values["probability_yes"] == pytest.approx(1 / (1 + np.exp(-1.823456789)), abs=1e-3)
    assert values["y"] == "no"


def test_two_models_with_one_prefix_do_not_compile(cases, tmp_path):
    write_model(cases["binary"][0], tmp_path / "a-b.h")
    write_model(cases["linear"][0], tmp_path / "a_b.h")
    with pytest.raises(AssertionError, match=r"redefinition of .a_b_"):
        run_c_program(tmp_path, '#include "a-b.h"\n#include "a_b.h"\nint main(void) { return 0; }\n')


@pytest.mark.parametrize("language", ["c", "c++"])
def test_headers_in_one_program_predict_the_expected_values(cases, language, tmp_path):
    for name, (model, _, _) in cases.items():
        write_model(model, tmp_path / f"{name}.h")
    actual = predict_with_c(tmp_path, {name: raw for name, (_, raw, _) in cases.items()}, language)
    for name, (_, _, expected) in cases.items():
        np.testing.assert_allclose(actual[name], expected, atol=2e-5, err_msg=name)


def test_headers_agree_with_python_up_to_the_largest_float_and_reject_infinity(tmp_path):
    generator, models = np.random.default_rng(2), {}
    inputs = [make_number("a", 1, 0.01), make_number("b", -5, 0.3), make_number("c", 0, 40)]
    inputs.append(make_number("d", asinh={"center": 3.0, "width": 0.01}))
    for activation in ("tanh", "logistic", "relu", "gelu", "silu", "softsign"):
        for task, network in (
            ("three", Network((4, 4, 3, 3), activation, "softmax", activation == "tanh")),
            ("two", Network((4, 4, 1), activation, "logistic")),
        ):
            name, weights = f"{activation}_{task}", generator.normal(size=network.size)
            models[name] = make_model(network, weights, inputs, TARGETS[task])
            write_model(models[name], tmp_path / f"{name}.h")
    raw = generator.choice([3.4e38, -3.4e38, 3e38, -1e38, 1e30, 1, -5], (4, 200))
    raw[0, 0], raw[3, 1] = np.inf, -np.inf
    actual = predict_with_c(tmp_path, dict.fromkeys(models, raw), classifier_names=models)
    for name, model in models.items():
        assert np.isnan(actual[name][:2, :-1]).all() and (actual[name][:2, -1] == -1).all()
        outputs = model.compute_outputs(raw[:, 2:])
        expected = np.vstack([model.compute_probabilities(outputs), model.select_classes(outputs)]).T
        np.testing.assert_allclose(actual[name][2:], expected, atol=1e-4, err_msg=name)


def test_a_sine_header_is_finite_where_its_net_input_overflows(tmp_path):
    model = make_model(
        Network((1, 1, 1), "sine", "logistic"), np.ones(4), [make_number("a", 1, 0.01)], TARGETS["two"]
    )
    write_model(model, tmp_path / "wave.h")
    assert np.isfinite(predict_with_c(tmp_path, {"wave": np.array([[3e38, -3e38]])})["wave"]).all()


def test_every_format_applies_the_threshold_and_the_lower_bound(tmp_path):
    x, column = np.linspace(-3, 3, 24), make_number("x")
    targets = [make_number("y", range=[0, 9]), make_number("z", range=[-0.1, 9])]
    classifier = make_model(Network((1, 1), "tanh", "logistic"), [1, 0], [column], TARGETS["two"])
    models = {
        "one": classifier.apply_threshold(0.2),
        "two": make_model(
            Network((1, 2), "tanh", "softmax"), [0, 0, 1, 0], [column], TARGETS["two"]
        ).apply_threshold(0.2),
        "values": make_model(Network((1, 2), "tanh", "linear"), [1, 0, 1, 0], [column], targets),
    }
    for name, model in models.items():
        for suffix in ("json", "onnx", "h"):
            write_model(model, tmp_path / f"{name}.{suffix}")
    c_outputs = predict_with_c(tmp_path, dict.fromkeys(models, x[None]), classifier_names=("one", "two"))
    for name in models:
        predictions = load_model(tmp_path / f"{name}.json").predict(pd.DataFrame({"x": x}))
        onnx_predictions = predict_with_onnxruntime(tmp_path / f"{name}.onnx", {"x": x})[0]
        if name == "values":
            for actual in (predictions, onnx_predictions, c_outputs[name]):
                np.testing.assert_allclose(actual.T, [x.clip(0), x], atol=1e-6)
        else:
            for actual in (predictions == "yes", onnx_predictions == "yes", c_outputs[name][:, -1] == 1):
                assert actual.tolist() == (x > np.log(0.2 / 0.8)).tolist()


def test_a_model_of_format_2_has_no_lower_bound(tmp_path):
    model = make_model(
        Network((1, 1), "tanh", "linear"), [1, 0], [make_number("x")], [make_number("y", range=[0, 9])]
    )
    content = json.loads(write_model(model, tmp_path / "m.json").read_bytes())
    del content["threshold"], content["lower_bounds"]
    (tmp_path / "m.json").write_text(json.dumps(content | {"format": 2}))
    assert load_model(tmp_path / "m.json").predict(pd.DataFrame({"x": [-2]})) == [-2]


@pytest.mark.parametrize("seed", range(20))
def test_only_live_units_remain_and_outputs_are_unchanged(seed):
    generator, columns = np.random.default_rng(seed), make_columns()
    columns["price"][1] = NAN
    network = Network((7, 5, 4, 2), "tanh", "linear", shortcuts=seed % 2 == 0)
    weights = generator.normal(size=network.size) * (generator.random(network.size) < 0.1 + seed / 70)
    model = make_model(network, weights, INPUTS, TARGETS["values"])
    raw = np.array([columns[encoder.name] for encoder in model.inputs]).reshape(-1, ROW_COUNT)
    np.testing.assert_allclose(
        model.predict_values(raw).T, compute_expected("values", network, weights, columns)
    )
    assert model.network.find_used_inputs(model.weights).all()
    layers = model.network.layers(model.weights)
    for layer, next_layer in pairwise(layers):
        assert layer[:, :-1].any(axis=1).all() and next_layer[:, :-1].any(axis=0).all()
    assert model.weight_count <= np.count_nonzero(weights)


def test_preprocessing_constants_are_counted_apart_from_weights():
    model = make_model(Network((7, 2), "tanh", "linear"), np.ones(16), INPUTS, TARGETS["values"])
    assert (model.weight_count, model.preprocessing_constant_count) == (16, 3 + 5 + 2 * 2)


@pytest.mark.parametrize("language", ["c", "c++"])
def test_special_characters_in_names_are_escaped_in_c(language, tmp_path):
    names = ["count", "Count", '*/ #error "x" /*', "a\\", "??/", "größe\n1", "温度", "%s\u202e", "/*/"]
    classes = ["A+", "A-", "A", "a", "<=50K", ">50K", "", '";']
    inputs = [make_category("x */", classes), *map(make_number, names)]
    network = Network((len(classes) + len(names), len(classes)), "tanh", "softmax")
    model = make_model(network, np.ones(network.size), inputs, [make_category("y", classes)])
    write_model(model, tmp_path / "2 Wine-list.h")
    include = '#include "2 Wine-list.h"\n'
    main = """#include <stdio.h>
    int main(void) {
        for (int i = 0; i < MODEL_2_WINE_LIST_INPUT_COUNT; i++)
            printf("%s|", model_2_wine_list_input_names[i]);
        for (int i = 0; i < MODEL_2_WINE_LIST_OUTPUT_COUNT; i++)
            printf("%s|", model_2_wine_list_output_names[i]);
        printf("%d %d", MODEL_2_WINE_LIST_CLASS_A_MINUS, MODEL_2_WINE_LIST_LEVEL_X_GT_50K);
    }
    """
    output = run_c_program(tmp_path, 2 * include + main, include, language=language)
    assert output.decode().split("|") == ["x */", *names, *classes, "1 5"]


@pytest.mark.parametrize(
    ("column", "target", "weight", "cause"),
    [
        (
            make_number("time", 1.7e9, 1e3, range=[1.7e9 - 2e3, 1.7e9 + 2e3]),
            make_number("y"),
            1,
            "column 'time'",
        ),
        (make_number("time", 1.7e9, 1e3), make_number("y"), 1, "column 'time'"),
        (make_number("huge", 0.0, 1e60), make_number("y"), 1, "column 'huge'"),
        (make_number("tiny", 0.0, 1e-60), make_number("y"), 1, "column 'tiny'"),
        (make_number("x"), make_number("time", 1.7e9, 1e3), 1, "target 'time'"),
        (make_number("x"), make_number("y"), 1e50, "the weights"),
    ],
)
def test_a_model_that_float_cannot_represent_is_refused(column, target, weight, cause):
    model = make_model(Network((1, 1), "tanh", "linear"), [weight, 0], [column], [target])
    with pytest.raises(InputError, match=f"rounding {cause} to `float`"):
        encode_model(model, Path("m.h"), pytest.fail)


def test_output_weights_that_amplify_the_activation_error_are_refused():
    model = make_model(
        Network((1, 1, 1), "tanh", "linear"), [1e-5, 0, 1e5, 0], INPUTS[:1], [make_number("y")]
    )
    with pytest.raises(InputError, match="rounding the weights to `float`"):
        encode_model(model, Path("m.h"), pytest.fail)


def test_the_headers_exp_and_asinh_are_accurate_to_single_precision(tmp_path):
    values = np.concatenate([np.linspace(-25, 25, 2001), np.geomspace(1e-6, 1e30, 200)])[None]
    transformed = make_number("x", asinh={"center": 0.0, "width": 1.0})
    models = {
        "first": make_model(
            Network((1, 1, 1), "tanh", "linear"), [1, 0, 1, 0], INPUTS[:1], [make_number("y")]
        ),
        "second": make_model(Network((1, 1), "tanh", "linear"), [1, 0], [transformed], [make_number("y")]),
    }
    for name, model in models.items():
        write_model(model, tmp_path / f"{name}.h")
    actual = predict_with_c(tmp_path, dict.fromkeys(models, values))
    np.testing.assert_allclose(actual["first"].T, np.tanh((values - 5) / 2), atol=4e-7)
    np.testing.assert_allclose(actual["second"].T, np.arcsinh(values), rtol=3e-7, atol=3e-7)


def test_timestamps_that_span_years_are_exported(tmp_path):
    column = make_number("time", 1.7e9, 3e7, range=[1.65e9, 1.75e9])
    model = make_model(Network((1, 1), "tanh", "linear"), [1, 0], [column], [make_number("y")])
    write_model(model, tmp_path / "m.h")
    times = np.array([[1.66e9 + 77, 1.73e9 + 13]])
    np.testing.assert_allclose(
        predict_with_c(tmp_path, {"m": times})["m"].T, (times - 1.7e9) / 3e7, atol=1e-5
    )


@pytest.mark.parametrize(
    ("keys", "value", "message"),
    [
        (("layers", 1, "weights", 0), [1.0], "layers[1].weights has 1 columns, expected 3"),
        (("layers", 0, "biases"), [1.0], "layers[0].biases has 1 values, expected 3"),
        (("layers", 0, "activation"), "softmax", "layers[0].activation is softmax"),
        (("layers", 0, "weights", 0, 0), NAN, "layers[0].weights[0][0] is invalid"),
        (("inputs", 0, "scale"), 0, "inputs[0].scale is invalid"),
        (("inputs", 1, "spellings", "clay"), 3, "inputs[1].spellings has the index 3"),
        (("inputs", 2, "asinh"), {"center": 0}, "inputs[2].asinh.width is invalid"),
        (("reading", "price", "type"), "text", "reading.price.type is invalid"),
        (("shortcuts",), [[0.0] * 7], "shortcuts has 1 rows, expected 3"),
        (("task",), "regression", "targets does not describe a regression"),
        (
            ("origin", "before_refit"),
            {"test_accuracy": "high"},
            "origin.before_refit.test_accuracy is invalid",
        ),
        (("threshold",), 0.3, "threshold needs two classes"),
        (("lower_bounds",), [0.0], "lower_bounds needs one value for each target"),
        (("format",), 4, "has format 4, and this nnexp reads up to format 3"),
    ],
)
def test_an_invalid_model_file_is_refused_by_field(cases, keys, value, message, tmp_path):
    path = write_model(cases["clipped"][0], tmp_path / "m.json")
    content = json.loads(path.read_bytes())
    reduce(getitem, keys[:-1], content)[keys[-1]] = value
    path.write_text(json.dumps(content))
    with pytest.raises(InputError, match=re.escape(message)):
        read_model(path)


@pytest.mark.parametrize(
    ("values", "transform", "expected"),
    [
        ([1, 3, 9], None, [[-1, 1, 7]]),
        ([1, 3, NAN], None, [[-1, 1, 0]]),  # no indicator: the training rows are complete
        ([1, 3, NAN, NAN], None, [[-1, 1, 0, 0], [0, 0, 1, 1]]),
        ([1, NAN, NAN], None, [[0, 1, 1]]),
        ([1e-200, 3e-200, 6e-200], None, [[-0.5, 0.5, 2]]),  # the variance underflows
        ([0.3, 0.1 + 0.2, 0.8], None, [[0, 0, 0.5]]),
        ([1, 1 + 2 * np.sinh(4), 1 + 2 * np.sinh(1)], AsinhTransform(1, 2), [[-1, 1, -0.5]]),
        ([0, np.sinh(4), NAN, 0], AsinhTransform(0, 1), [[-1, 1, 0, -1], [0, 0, 1, 0]]),
    ],
)
def test_a_stored_encoder_is_fitted_on_all_but_the_last_row(values, transform, expected):
    values = np.array(values, float)
    encoder = fit_encoder(NumericColumn("x", values), np.arange(len(values) - 1), "standard", transform)
    assert build_encoder(json.loads(json.dumps(encoder.to_record()))) == encoder
    assert encoder.training_range == (np.nanmin(values[:-1]), np.nanmax(values[:-1]))
    np.testing.assert_allclose(encoder.encode(values), expected, atol=1e-12)
