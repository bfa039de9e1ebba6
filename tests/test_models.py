"""`export` and `predict`. Most variants call the commands in this process."""

import csv
import io
import shutil

import numpy as np
import openpyxl
import pandas as pd
import pytest
from conftest import CliRunner, format_csv, make_plant_table
from model_commands import invoke, invoke_expecting_error, read_json, read_rows, read_runs, run_config
from runtimes import predict_with_c, predict_with_onnxruntime

import nnexp

CLASS_NAMES = ("+ve", "01")  # a formula to a spreadsheet, and a number to a CSV reader


def add_binary_target(table):
    return [[*table[0], "sign"], *([*row, CLASS_NAMES[row[5] == "fern"]] for row in table[1:])]


TRAIN, TEST = add_binary_target(make_plant_table(150)), add_binary_target(make_plant_table(60, seed=1))
TEST_COLUMNS = {name: values for name, *values in zip(*TEST, strict=True)}
CLASSES = "target: kind, ignore: [mass, sign]"
EXPERIMENTS = {
    "classes": (CLASSES, "compact, ssearp, {method: slope_bp, hidden: [3, 2], max_epochs: 200}, adam"),
    "two": ("target: sign, ignore: [mass, kind]", "ssearp, {method: adam, activation: relu}"),
    "amount": ("target: mass, ignore: [kind, sign]", "compact, ssearp, adam"),
    "amounts": ("target: [mass, height]", "adam"),
}


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    cli = CliRunner(tmp_path_factory.mktemp("models"))
    cli.write("train.csv", format_csv(TRAIN))
    cli.write("test.csv", format_csv(TEST))
    for name, (options, methods) in EXPERIMENTS.items():
        dataset = f"{{path: train.csv, test: test.csv, {options}}}"
        cli.write(f"{name}.yaml", f"dataset: {dataset}\nseeds: 2\nhidden: 3\nmethods: [{methods}]")
    cli("run", *(f"{name}.yaml" for name in EXPERIMENTS), "--jobs", 1)
    return cli


@pytest.fixture(
    params=["classes compact", "classes slope_bp", "two ssearp", "two adam", "amount compact", "amounts adam"]
)
def exported(stored, request):
    """The exported run's row of the runs table, and `predict`'s output for the test rows."""
    experiment, method = request.param.split()
    for name in ("m.json", "m.onnx", "m.h"):
        invoke(stored, "export", "-e", experiment, "--method", method, "--seed", 1, "-o", name)
    invoke(stored, "predict", "m.json", "test.csv", "-o", "out.parquet")
    return read_runs(stored, experiment, method)[1], pd.read_parquet(stored.directory / "out.parquet")


def test_predict_reproduces_the_test_score_and_c_agrees(stored, exported):
    run, output = exported
    numbers, model = output.select_dtypes("number").to_numpy(), nnexp.load_model(stored.directory / "m.json")
    if model.classes:
        labels = TEST_COLUMNS["kind" if len(model.classes) == 3 else "sign"]
        assert 100 * np.mean(output["prediction"] == labels) == pytest.approx(float(run["test_accuracy"]))
    else:
        targets = np.array([TEST_COLUMNS[name] for name in ("mass", "height")[: numbers.shape[1]]], float).T
        assert np.sqrt(((numbers - targets) ** 2).mean()) == pytest.approx(float(run["test_rmse"]))
    actual = predict_with_c(stored.directory, {"m": model.read_raw_values(stored.directory / "test.csv")})[
        "m"
    ]
    np.testing.assert_allclose(actual, numbers, atol=1e-4)


def test_onnxruntime_agrees_with_predict(stored, exported):
    output = exported[1]
    actual = predict_with_onnxruntime(stored.directory / "m.onnx", TEST_COLUMNS)
    np.testing.assert_allclose(actual[-1], output.select_dtypes("number"), rtol=1e-7, atol=1e-12)
    assert len(actual) == 1 or actual[0].tolist() == output["prediction"].tolist()


@pytest.mark.parametrize(("method", "column"), [("ssearp", "evidence"), ("adam", "validation_loss")])
def test_export_selects_a_run_without_test_scores(stored, method, column):
    best = min(read_runs(stored, "amount", method), key=lambda row: float(row[column]))
    message = invoke(stored, "export", "results/amount", "--method", method, "-o", "m.json").stderr
    assert f"seed {best['seed']}" in message and column.replace("_", " ") in message


def test_an_ambiguous_export_lists_the_simplest_options(stored):
    message = stored.run_expecting_input_error("export", "-e", "two", "-o", "m.json")
    assert "2 cells could be meant" in message
    assert [line.split()[:2] for line in message.splitlines()[1:]] == [
        ["--method", "ssearp"],
        ["--method", "adam"],
    ]
    arguments = "export", "-e", "two", "--method", "adam", "-o"
    assert "--seed 9 is not stored" in invoke_expecting_error(stored, *arguments, "m.json", "--seed", 9)
    assert "ends in .h" in invoke_expecting_error(stored, *arguments, "m.json", "--integer")
    assert ".json, .onnx or .h" in invoke_expecting_error(stored, *arguments, "m.txt")


def test_export_prefers_the_cells_of_the_latest_config(cli):
    cli.write("train.csv", format_csv(TRAIN))
    for epoch_count in (5, 7):
        run_config(cli, f"path: train.csv, {CLASSES}", f"{{method: lbfgs, max_epochs: {epoch_count}}}")
    for arguments, expected in (((), 7), (("--where", "max_epochs=5"), 5)):
        invoke(cli, "export", *arguments, "-o", "m.json")
        assert read_json(cli)["origin"]["settings"]["max_epochs"] == expected


def test_refit_trains_on_all_rows_and_quotes_the_cross_validated_score(cli):
    cli.write("train.csv", format_csv(TRAIN))
    method = "{method: lbfgs, weight_decay: 0.01}"
    run_config(cli, f"path: train.csv, {CLASSES}, folds: 3", method, seed_count=2, name="folds")
    run_config(cli, f"path: train.csv, {CLASSES}, test_fraction: 0", method, seed_count=2, name="all")
    assert "--refit" in invoke_expecting_error(cli, "export", "-e", "folds", "-o", "m.json")
    score = np.mean([float(row["test_accuracy"]) for row in read_runs(cli, "folds", "lbfgs")])
    message = cli("export", "-e", "folds", "--refit", "-o", "m.json").stderr
    assert f"Cross-validated (3 folds) accuracy {score:.1f}%" in message
    invoke(cli, "export", "-e", "all", "-o", "all.json")
    assert read_json(cli)["layers"] == read_json(cli, "all.json")["layers"]
    cli.write("train.csv", format_csv(TRAIN[:-1]))
    assert "has changed" in invoke_expecting_error(cli, "export", "-e", "folds", "--refit", "-o", "m.json")
    assert "not ranked" in invoke(cli, "export", "-e", "folds", "--fold", 1, "-o", "m.json").stderr


def test_refit_refuses_a_seed_past_the_limit(stored):
    arguments = "export", "-e", "amounts", "--refit", "--seed", 10**20, "-o", "m.json"
    assert f"The seed is {10**20}. Give an integer from 0 to" in invoke_expecting_error(stored, *arguments)


def test_export_and_evaluate_take_the_selected_trial(cli):
    cli.write("train.csv", format_csv(TRAIN))
    cli.write(
        "c.yaml",
        f"dataset: {{path: train.csv, {CLASSES}}}\nseeds: 2\ntrials: 4\nmax_epochs: 5\nmethods: [adam]",
    )
    invoke(cli, "run", "c.yaml", "--jobs", 1)
    runs = pd.DataFrame(read_runs(cli, "c", "adam")).astype({"seed": int, "validation_loss": float})
    best = runs[runs["seed"] < 2].groupby("learning_rate")["validation_loss"].mean().idxmin()
    invoke(cli, "export", "-o", "m.json")
    origin = read_json(cli)["origin"]
    assert origin["settings"]["learning_rate"] == float(best)
    assert f"seed {origin['seed']} " in invoke(cli, "evaluate").stdout


def test_refit_reports_its_validation_rows(stored):
    message = invoke(stored, "export", "-e", "amounts", "--refit", "--seed", 0, "-o", "m.json").stderr
    fraction = read_json(stored)["origin"]["settings"]["validation_fraction"]
    assert fraction > 0 and f"trained on all rows ({100 * fraction:.0f}% as validation rows)" in message


def test_importances_are_ranked_and_independent_of_the_test_rows(cli):
    cli.write("train.csv", format_csv(TRAIN))
    importances = []
    for seed in (1, 2):
        cli.write("test.csv", format_csv(add_binary_target(make_plant_table(40, seed))))
        run_config(cli, "path: train.csv, test: test.csv, target: mass, ignore: [kind, sign]", "linear")
        message = invoke(cli, "export", "-o", "m.json").stderr
        importances.append(read_json(cli)["importances"])
    assert importances[0] == importances[1] and list(importances[0])[:2] == ["height", "width"]
    assert f"by importance: height ({importances[0]['height']:.0%}), width" in message


def test_predict_needs_only_the_columns_that_the_network_uses(stored):
    invoke(stored, "export", "-e", "amount", "--method", "compact", "-o", "m.json")
    names = [column["name"] for column in read_json(stored)["inputs"]]
    assert {"height", "width"} <= set(names) and "noise" not in names
    subset = [[row[TEST[0].index(name)] for name in reversed(names)] for row in TEST]
    stored.write("subset.csv", format_csv(subset, ";"))
    assert (
        stored("predict", "m.json", "subset.csv").stdout
        == invoke(stored, "predict", "m.json", "test.csv").stdout
    )
    stored.write("renamed.csv", format_csv(TEST).replace("height", "tall"))
    assert "has no column 'height'" in invoke_expecting_error(stored, "predict", "m.json", "renamed.csv")
    stored.write("renamed.csv", format_csv(TEST).replace("height", "tall").replace("width", "wide"))
    message = invoke_expecting_error(stored, "predict", "m.json", "renamed.csv")
    assert "lacks 2 columns that the network needs: height, width." in message
    assert "invalid model file" in invoke_expecting_error(stored, "predict", "test.csv", "test.csv")


def test_predict_overwrites_no_data_or_config_file(stored, tmp_path):
    invoke(stored, "export", "-e", "two", "--method", "adam", "-o", "m.json")
    assert str(stored.directory) not in (stored.directory / "m.json").read_text()
    stored.write("new.csv", format_csv(TEST))
    for model in ("m.json", shutil.copy(stored.directory / "m.json", tmp_path)):
        for name in ("new.csv", "train.csv", "test.csv", "two.yaml", model):
            assert "would overwrite" in invoke_expecting_error(
                stored, "predict", model, "new.csv", "-o", name
            )


def test_every_record_gets_a_row_and_unusual_values_are_counted(stored):
    invoke(stored, "export", "-e", "classes", "--method", "adam", "-o", "m.json")
    lines = [
        "id,height,width,noise,soil",
        "007,4,4,0,peat",
        "=1+1,4,4,0,",
        "c,4,4,0,Clay",
        ",,,,",
        "e,4000,4,0,sand",
    ]
    result = invoke(stored, "predict", "m.json", stored.write("new.csv", "\n".join(lines)), "--keep", "id")
    header, *rows = csv.reader(io.StringIO(result.stdout))
    assert [row[0] for row in (header, *rows)] == ["id", "007", "'=1+1", "c", "", "e"]
    assert rows[0][1:] == rows[1][1:] != rows[2][1:]
    for expected in (
        "soil: 1 row with a category unseen in training (peat)",
        "soil: 2 missing cells",
        "width: 1 missing cell, encoded as missing",
        "height: 1 value far outside the training range",
    ):
        assert expected in result.stderr
    assert "far outside" not in invoke(stored, "predict", "m.json", "test.csv").stderr


def test_xlsx_and_parquet_hold_text_exactly(stored):
    invoke(stored, "export", "-e", "two", "--method", "adam", "-o", "m.json")
    notes = ["=1+1", "<r>&</r>", "http://example.org", "007"]
    stored.write(
        "new.csv", format_csv([[*row, note] for row, note in zip(TEST, ["note", *notes], strict=False)])
    )
    for name in ("out.xlsx", "out.parquet"):
        invoke(stored, "predict", "m.json", "new.csv", "--keep", "note", "-o", name)
    header, *rows = openpyxl.load_workbook(stored.directory / "out.xlsx", data_only=True).active.values
    for frame in (pd.DataFrame(rows, columns=header), pd.read_parquet(stored.directory / "out.parquet")):
        assert list(frame) == ["note", "prediction", "probability_01", "probability_+ve"]
        assert frame["note"].tolist() == notes and frame["prediction"].tolist() == TEST_COLUMNS["sign"][:4]
    assert read_rows(stored, "predict", "m.json", "new.csv")[1]["prediction"] == "'+ve"
    assert "cannot write .xls" in invoke_expecting_error(
        stored, "predict", "m.json", "new.csv", "-o", "a.xls"
    )


def test_threshold_sets_the_decision_point(stored):
    invoke(stored, "export", "-e", "two", "--method", "adam", "-o", "m.json")
    model = nnexp.load_model(stored.directory / "m.json")
    probabilities = model.predict_proba(stored.directory / "test.csv")[:, 1]
    threshold = np.sort(probabilities)[4]
    rows = read_rows(stored, "predict", "m.json", "test.csv", "--threshold", threshold)
    is_second = [row["prediction"].lstrip("'") == model.classes[1] for row in rows]
    assert is_second == (probabilities > threshold).tolist() and sum(is_second) == 55
    assert "from 0 to 1" in invoke_expecting_error(stored, "predict", "m.json", "test.csv", "--threshold", 30)
    invoke(stored, "export", "-e", "classes", "--method", "adam", "-o", "m.json")
    assert "has 3 classes" in invoke_expecting_error(
        stored, "predict", "m.json", "test.csv", "--threshold", 0.3
    )


def test_predict_uses_the_stored_decimal_mark_and_missing_markers(cli):
    lines = [f"{10 * i},5;{i}" if i % 10 else "-999;5000" for i in range(1, 200)]
    cli.write("train.csv", "\n".join(["x;y", *lines]))
    run_config(cli, "path: train.csv, target: y, missing_values: [-999]", "linear")
    invoke(cli, "export", "-o", "m.json")
    rows = read_rows(cli, "predict", "m.json", cli.write("new.csv", "x;note\n1.500;a\n900;b\n-999;c\n"))
    assert [float(row["prediction"]) for row in rows] == pytest.approx([150, 90, 5000], rel=0.01)


def test_a_file_without_a_header_predicts_with_or_without_its_target(cli):
    rows = [[row[5], *row[1:5]] for row in TRAIN[1:]]
    cli.write("uci.data", format_csv(rows))
    run_config(cli, "path: uci.data, target: 1", "linear")
    invoke(cli, "export", "-o", "m.json")
    predictions = read_rows(cli, "predict", "m.json", "uci.data")
    cli.write("new.data", format_csv([row[1:] for row in rows]))
    assert predictions == read_rows(cli, "predict", "m.json", "new.data")
    assert np.mean([a["prediction"] == b[0] for a, b in zip(predictions, rows, strict=True)]) > 0.9
