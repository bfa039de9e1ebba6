"""The integer header: its predictions, its arithmetic on extreme inputs, and its size on a Cortex-M0."""

import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from conftest import format_csv, make_plant_table
from runtimes import WARNING_FLAGS, run_c_program
from test_exporters import CASES, TARGETS, make_category, make_model, make_number

from nnexp.errors import InputError
from nnexp.model.exporters.integer_header import encode_integer_header, quantize_model
from nnexp.network import Network
from nnexp.quantization import footprint, quantizer
from nnexp.quantization.fixed_point import PRECISIONS
from nnexp.quantization.inputs import draw_typical_rows
from nnexp.trainers.pruning.flash_budget import FlashBudget

NAN = np.nan
INPUTS = [
    make_number("plain", 5.0, 2.0, range=[-1.0, 12.0]),
    make_category("soil", ["clay", "loess", "sand"]),
    make_number(
        "price", 2.0, 1.5, fill=3 + 9 * np.sinh(2), asinh={"center": 3.0, "width": 9.0},
        units=["value", "missing"], range=[-40.0, 3000.0],
    ),
    make_number("flag", units=["missing"], range=[1.0, 1.0]),
]  # fmt: skip
READING = {"price": {"type": "number", "missing_values": ["-999"]}}
UBSAN_FLAGS = ["-fsanitize=undefined,float-cast-overflow", "-fno-sanitize-recover=all"]


def make_case(task, network, density, seed=0, weight_scale=0.7, inputs=INPUTS):
    rng = np.random.default_rng(seed)
    weights = weight_scale * rng.normal(size=network.size) * (rng.random(network.size) < density)
    # `y` is never negative in training, so it has a lower bound.
    targets = [each if "levels" in each else each | {"range": [0.0, 20.0]} for each in TARGETS[task]]
    return make_model(network, weights, inputs, targets, READING)


def make_models():
    models = {name: make_case(*case) for name, case in CASES.items()}
    models["threshold"] = models["binary"].apply_threshold(0.8)
    models["two_outputs"] = make_case("two", Network((7, 3, 2), "tanh", "softmax"), 1).apply_threshold(0.3)
    return models


def make_raw_values(model, row_count=500):
    rng = np.random.default_rng(1)
    columns = {
        "plain": np.append(rng.normal(5, 2, row_count - 1), NAN),
        "soil": rng.choice([0, 1, 2, -1, NAN], row_count),
        "price": np.append([NAN, -999, -40, 3000], rng.lognormal(3, 1.5, row_count - 4).clip(0, 3000)),
        "flag": rng.choice([1, NAN], row_count),
    }
    return np.array([columns[each.name] for each in model.inputs]).reshape(-1, row_count)


def write_headers(directory, models):
    for name, model in models.items():
        (directory / f"{name}.h").write_bytes(encode_integer_header(model, name, lambda summary: None))
    return "".join(f'#include "{name}.h"\n' for name in models)


def force_precision(monkeypatch, precision):
    monkeypatch.setattr(quantizer, "PRECISIONS", [precision])
    monkeypatch.setattr(quantizer, "MAX_ERROR", np.inf)


def require_tools(*names):
    if not all(map(shutil.which, names)):
        pytest.skip(f"needs {' and '.join(names)}")


def predict_with_headers(directory, models, raw_values, language="c"):
    """Return for each model the dequantised outputs (output_count, row_count), and the classes or zeros."""
    loops = "".join(
        f"""for (row = 0; row < {raw.shape[1]}; row++) {{
            float values[99]; int16_t inputs[99], outputs[9];
            if (fread(values, sizeof(float), {len(raw)}, stdin) != {len(raw)}) return 1;
            {name}_quantize(values, inputs); {name}_predict(inputs, outputs);
            {name}_dequantize(outputs, values);
            for (int i = 0; i < {name.upper()}_OUTPUT_COUNT; i++) printf("%.9g ", (double)values[i]);
            printf("%d ", {f"{name}_classify(inputs)" if model.classes else 0});
        }}
        puts("");"""
        for (name, model), raw in zip(models.items(), raw_values, strict=True)
    )
    source = f"#include <stdio.h>\n{write_headers(directory, models)}int main(void) {{ int row; {loops} }}\n"
    stdin = b"".join(raw.T.astype(np.float32).tobytes() for raw in raw_values)
    lines = run_c_program(directory, source, language=language, stdin=stdin).splitlines()
    tables = [
        np.array(line.split(), float).reshape(raw.shape[1], -1).T
        for line, raw in zip(lines, raw_values, strict=True)
    ]
    return [(table[:-1], table[-1]) for table in tables]


@pytest.mark.parametrize(("language", "stride"), [("c", 1), ("c++", 5)])
def test_the_header_predicts_like_the_float_model(tmp_path, language, stride):
    models = dict(list(make_models().items())[::stride])
    raw_values = list(map(make_raw_values, models.values()))
    results = predict_with_headers(tmp_path, models, raw_values, language)
    for (name, model), raw, (outputs, classes) in zip(models.items(), raw_values, results, strict=True):
        raw = np.where(raw == -999, NAN, raw)
        if model.classes:
            expected = model.compute_outputs(raw)
            assert np.mean(classes == model.select_classes(expected)) >= 0.99, name
            assert np.abs(outputs - model.compute_probabilities(expected)).mean() < 0.004, name
        else:
            errors = (outputs - model.predict_values(raw)) / [[each.scale] for each in model.targets]
            assert np.sqrt((errors**2).mean()) < 0.01 and outputs.min() >= 0, name


@pytest.mark.parametrize("precision", [PRECISIONS[0], PRECISIONS[-1]])
def test_the_reported_error_is_that_of_the_compiled_header(tmp_path, monkeypatch, precision):
    force_precision(monkeypatch, precision)
    model = replace(make_case(*CASES["regression"]), lower_bounds=None)
    raw = draw_typical_rows(model.inputs)
    ((outputs, _),) = predict_with_headers(tmp_path, {"model": model}, [raw])
    errors = (outputs - model.predict_values(raw)) / [[each.scale] for each in model.targets]
    assert np.sqrt((errors**2).mean(axis=1).max()) == pytest.approx(quantize_model(model).error, rel=1e-3)


def test_inputs_outside_the_range_saturate(tmp_path):
    model = make_model(Network((1, 1), "tanh", "linear"), [0.1, 0.0], INPUTS[:1], [INPUTS[0]])
    raw = np.array([[5, 15, 1e3, 1e38, np.inf, -1e3, -np.inf]])
    ((outputs, _),) = predict_with_headers(tmp_path, {"model": model}, [raw])
    limit = 0.1 * 2 * 32767 / 2048  # the weight, times the target's sd, times the inputs' limit in sd
    np.testing.assert_allclose(outputs[0], 5 + np.array([0, 1, *[limit] * 3, -limit, -limit]), atol=0.01)


def build_checksum_source(directory, models, row_count):
    """Return C code whose `compute_checksum` covers all results for random and extreme inputs."""
    calls = "".join(
        f"""{name}_predict(inputs, outputs);
        for (i = 0; i < {name.upper()}_OUTPUT_COUNT; i++) sum = sum * 31u + (uint16_t)outputs[i];
        sum += (uint16_t){f"{name}_classify(inputs)" if model.classes else 0};"""
        for name, model in models.items()
    )
    return f"""{write_headers(directory, models)}
    static uint32_t compute_checksum(void) {{
        static const int16_t extremes[] = {{INT16_MIN, -32767, 32767, 32767, -32767, 0, 1, 2}};
        uint32_t state = 1, sum = 0;
        int16_t inputs[{max(len(model.inputs) for model in models.values())}], outputs[3];
        for (unsigned row = 0, i; row < {row_count}; row++) {{
            for (i = 0; i < sizeof inputs / 2; i++) {{
                state = state * 1664525u + 1013904223u;
                inputs[i] = row < 8 ? extremes[row] : row & 1 ? extremes[state >> 29]
                    : (int16_t)(((int32_t)(state >> 16) - 32768) >> (row & 6));
            }}
            {calls}
        }}
        return sum;
    }}"""


def compute_checksum_on_host(directory, source):
    require_tools("cc")
    main = '\n#include <stdio.h>\nint main(void) { printf("%08lx", (unsigned long)compute_checksum()); }'
    (directory / "host.c").write_text(source + main)
    subprocess.run(["cc", "-std=c99", *UBSAN_FLAGS, "host.c", "-o", "host"], cwd=directory, check=True)
    return subprocess.run([directory / "host"], stdout=subprocess.PIPE, text=True, check=True).stdout


@pytest.mark.parametrize("precision", [PRECISIONS[0], PRECISIONS[-1]])
def test_no_input_causes_undefined_behaviour(tmp_path, monkeypatch, precision):
    force_precision(monkeypatch, precision)
    rng = np.random.default_rng(0)
    models = {
        name: make_case(*case, seed=index, weight_scale=10 ** rng.uniform(-3, 6))
        for index, (name, case) in enumerate(CASES.items())
    }
    # Equal weights give the largest sum that a unit can reach.
    inputs = [make_number(f"x{index}", 0.0, 2.0, range=[-9.0, 9.0]) for index in range(600)]
    models["wide"] = make_model(Network((600, 1), "tanh", "logistic"), [0.01] * 601, inputs, TARGETS["two"])
    assert compute_checksum_on_host(tmp_path, build_checksum_source(tmp_path, models, 2000))


@pytest.mark.parametrize("precision", PRECISIONS[:2])
def test_a_16_bit_int_gives_the_same_results(tmp_path, monkeypatch, precision):
    require_tools("avr-gcc", "simavr")
    force_precision(monkeypatch, precision)
    names = ("shortcuts", "threshold", "clipped", "regression")
    source = build_checksum_source(tmp_path, {name: make_models()[name] for name in names}, 200)
    main = """
    #include <avr/interrupt.h>
    #include <avr/sleep.h>
    #include <stdio.h>
    int main(void) {
        char text[10];
        sprintf(text, "%08lx\\n", compute_checksum());
        UCSR0B = 1 << TXEN0;
        for (int i = 0; i < 9; i++) { while (!(UCSR0A & 1 << UDRE0)); UDR0 = text[i]; }
        cli(); sleep_mode();
    }"""
    (tmp_path / "avr.c").write_text(source + main)
    flags = ["-std=gnu99", "-Os", "-mmcu=atmega1284p", "-Wall", "-Wextra", "-Werror"]
    subprocess.run(["avr-gcc", *flags, "avr.c", "-o", "avr.elf"], cwd=tmp_path, check=True)
    command = ["simavr", "-m", "atmega1284p", "-f", "16000000", "avr.elf"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert compute_checksum_on_host(tmp_path, source) in process.stdout + process.stderr


def link_for_cortex_m0(directory, name, is_classification):
    """Return the flash bytes of `name`.h's prediction functions, linked with no library, and their stack."""
    require_tools("arm-none-eabi-gcc")
    source = f'#include "{name}.h"\nvoid predict(const int16_t *x, int16_t *y) {{ {name}_predict(x, y); }}\n'
    if is_classification:
        source += f"int classify(const int16_t *x) {{ return {name}_classify(x); }}\n"
    (directory / "m0.c").write_text(source)
    flags = ["-std=c99", "-Os", "-mcpu=cortex-m0", "-mthumb", "-ffreestanding", "-nostdlib", "-fstack-usage"]
    command = ["arm-none-eabi-gcc", *flags, *WARNING_FLAGS, "-Wl,-e,predict", "m0.c", "-o", "m0"]
    subprocess.run(command, cwd=directory, check=True)
    sizes = subprocess.check_output(["arm-none-eabi-size", directory / "m0"]).splitlines()[1].split()
    (usage_path,) = directory.glob("*.su")
    frames = {name: int(size) for name, size in re.findall(r":([\w.]+)\t(\d+)", usage_path.read_text())}
    return int(sizes[0]) + int(sizes[1]), sum(frames.values()) - min(
        frames["predict"], frames.get("classify", 0)
    )


@pytest.mark.parametrize("precision", PRECISIONS[:2])
def test_the_estimates_bound_the_linked_size(tmp_path, monkeypatch, precision):
    force_precision(monkeypatch, precision)
    models = make_models()
    for name in ("shortcuts", "binary", "independent", "regression", "linear", "constant", "two_outputs"):
        write_headers(tmp_path, {name: models[name]})
        flash_bytes, ram_bytes = link_for_cortex_m0(tmp_path, name, bool(models[name].classes))
        graph = quantize_model(models[name]).graph
        assert 0 <= footprint.estimate_flash_bytes(graph, precision) - flash_bytes < 200, name
        assert ram_bytes <= footprint.estimate_ram_bytes(graph), name


@pytest.mark.parametrize(("target", "ignored", "budget"), [("kind", "mass", 600), ("mass", "kind", 420)])
def test_the_exported_header_links_within_the_flash_budget(cli, target, ignored, budget):
    cli.write("plants.csv", format_csv(make_plant_table()))
    dataset = f"{{path: plants.csv, target: {target}, ignore: {ignored}}}"
    cli.write(
        "c.yaml", f"dataset: {dataset}\nseeds: 1\nmethods: [compact]\nflash_budget: {budget}\nrestarts: 1"
    )
    cli("run", "c.yaml", "--jobs", 1)
    message = cli("export", "--integer", "-o", "plants.h").stderr
    estimate = int(re.search(r"at most (\d+) bytes of flash", message)[1])
    assert int(re.search(r"(\d+) multiply-add", message)[1]) > 1
    assert link_for_cortex_m0(cli.directory, "plants", target == "kind")[0] <= estimate <= budget


def make_cancelling_model():
    """Return a regression whose two hidden units nearly cancel, which amplifies their rounding errors."""
    inputs = [make_number(f"x{index}", 0.0, 2.0, range=[-9.0, 9.0]) for index in range(72)]
    hidden_layer = np.pad([[1.0, 0.5], [1.003, 0.49]], ((0, 0), (0, 71)))
    weights = [*hidden_layer.flat, 20.0, -20.0, 0.0, *[0.01] * 72]
    return make_model(Network((72, 2, 1), "tanh", "linear", shortcuts=True), weights, inputs, [INPUTS[0]])


def test_the_flash_budget_counts_the_bytes_of_widened_weights():
    model = make_cancelling_model()
    integer = quantize_model(model)
    wide_bytes = footprint.estimate_flash_bytes(integer.graph, integer.precision)
    limits = [
        FlashBudget(byte_count=count, encoders=model.inputs, is_regression=True).get_weight_limit(
            model.network, model.weights
        )
        for count in (wide_bytes - 1, wide_bytes)
    ]
    assert limits[0] < model.weight_count <= limits[1]


def test_weights_are_widened_if_narrow_ones_disagree_and_refused_past_the_budget():
    model = make_cancelling_model()
    integer = quantize_model(model)
    assert integer.weight_bits == 16 and integer.error < 0.005
    budget = footprint.estimate_flash_bytes(integer.graph, integer.precision) - 1
    with pytest.raises(InputError, match=r"with 9-bit weights, it differs .* Raise flash_budget"):
        quantize_model(replace(model, origin={"settings": {"flash_budget": budget}}))


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (make_number("time", 1.7e9, 100.0, range=[1.7e9 - 300, 1.7e9 + 300]), "a large constant offset"),
        (make_number("outlier", 0.0, 2.0, range=[-9.0, 1e6]), "extreme outliers"),
        (make_number("huge", 0.0, 1e60, range=[-1e60, 1e60]), "column 'huge' are outside the range"),
        (make_number("tiny", 0.0, 1e-60, range=[-1e-60, 1e-60]), "column 'tiny' are outside the range"),
        (make_number("old"), "does not store the range of column 'old'"),
    ],
)
def test_a_model_that_integers_cannot_represent_is_refused(column, message):
    with pytest.raises(InputError, match=message):
        quantize_model(make_model(Network((1, 1), "tanh", "linear"), [1.0, 0.0], [column], [INPUTS[0]]))
