"""`evaluate`, quoted scores, thresholds and intervals, against scikit-learn's metrics."""

import re
from contextlib import chdir

import numpy as np
import pandas as pd
import pytest
from conftest import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from model_commands import invoke, invoke_expecting_error, read_json, read_rows, read_runs, run_config
from sklearn import metrics as reference
from sklearn.calibration import calibration_curve

import nnexp
from nnexp.model.importance import compute_effects
from nnexp.model.intervals import fit_calibration

METHOD = "{method: lbfgs, hidden: [], max_epochs: 30}"
EXPERIMENTS = {
    "rare": "target: buyer, ignore: [size, amount]",
    "three": "target: size, ignore: [buyer, amount], folds: 3",
    "amount": "target: amount, ignore: [buyer, size], folds: 3",
}


def make_table(row_count=600, seed=0):
    """Return a rare class, three classes, and an amount that is often 0 and whose noise grows with it."""
    generator = np.random.default_rng(seed)
    x, z, noise = generator.normal(size=(3, row_count)).round(4)
    region = generator.choice(["north", "south"], row_count)
    mean = (3 + 4 * x + 2 * (region == "south")).clip(0)
    columns = {
        "buyer": np.where(0.4 * x + noise > 1.65, "yes", "no"),
        "size": np.array(["S", "M", "<b>L"])[np.digitize(x + z + noise, [-0.7, 1])],
        "amount": (mean * (1 + 0.2 * noise)).clip(0).round(3),
    }
    return pd.DataFrame({"x": x, "z": z, "region": region} | columns)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    cli, table = CliRunner(tmp_path_factory.mktemp("evaluation")), make_table()
    table.loc[[3, 50], ["buyer", "size", "amount"]] = None
    table.to_csv(cli.directory / "d.csv", index=False)
    make_table(2000, seed=1).to_csv(cli.directory / "new.csv", index=False)
    for name, options in EXPERIMENTS.items():
        run_config(cli, f"path: d.csv, {options}", METHOD, seed_count=2, name=name)
    return cli


def evaluate_runs(cli, experiment, **options):
    tables = nnexp.evaluate(cli.directory / "results", experiment, **options)
    return tables | {"scores": tables["scores"].set_index("metric")}


def test_load_predictions_identifies_the_rows_and_reproduces_the_stored_scores(stored):
    rows = nnexp.load_predictions(stored.directory / "results", "three")
    source = pd.read_csv(stored.directory / rows["file"][0])
    assert rows["actual"].tolist() == source["size"][rows["row"]].tolist()
    assert sorted(rows["row"][rows["seed"] == 1]) == source.dropna().index.tolist()
    accuracies = (rows["actual"] == rows["prediction"]).groupby([rows["fold"], rows["seed"]]).mean()
    assert list(100 * accuracies) == pytest.approx(
        [float(r["test_accuracy"]) for r in read_runs(stored, "three", "lbfgs")]
    )


@pytest.mark.parametrize(("experiment", "threshold"), [("rare", 0.1), ("three", None)])
def test_class_tables_agree_with_scikit_learn(stored, experiment, threshold):
    tables = evaluate_runs(stored, experiment, threshold=threshold)
    rows, classes, names = tables["predictions"], tables["classes"], list(tables["classes"]["class"])
    pair, probabilities = (rows["actual"], rows["prediction"]), rows.filter(like="probability_").to_numpy()
    is_actual = rows[["actual"]].to_numpy() == names
    areas = reference.roc_auc_score(is_actual, probabilities, average=None)
    assert tables["scores"]["model"].to_dict() == pytest.approx(
        {
            "accuracy": 100 * reference.accuracy_score(*pair),
            "balanced_accuracy": 100 * reference.balanced_accuracy_score(*pair),
            "auc": areas.mean(),
            "log_loss": reference.log_loss(is_actual, probabilities),
        }
    )
    assert tables["scores"]["baseline"]["accuracy"] == pytest.approx(100 * is_actual.mean(axis=0).max())
    assert (tables["confusion_matrix"] == reference.confusion_matrix(*pair, labels=names)).all(axis=None)
    *rates, row_counts = reference.precision_recall_fscore_support(*pair, labels=names, average=None)
    expected = [*100 * np.array(rates), row_counts, areas]
    np.testing.assert_allclose(classes[["precision", "recall", "f1", "rows", "auc"]].T, expected)
    events = (
        (is_actual[:, 1], probabilities[:, 1])
        if threshold
        else (pair[0] == pair[1], probabilities.max(axis=1))
    )
    np.testing.assert_allclose(
        tables["calibration"][["frequency", "mean_probability"]].T,
        calibration_curve(*events, n_bins=10, strategy="uniform"),
    )


def test_the_table_of_thresholds_agrees_with_scikit_learn(stored):
    tables = evaluate_runs(stored, "rare")
    is_buyer, probabilities = (
        tables["predictions"]["actual"] == "yes",
        tables["predictions"]["probability_yes"],
    )
    for row in tables["thresholds"].itertuples():
        pair = is_buyer, probabilities > row.threshold
        expected = [
            reference.precision_score(*pair, zero_division=np.nan),
            reference.recall_score(*pair),
            reference.accuracy_score(*pair),
            reference.balanced_accuracy_score(*pair),
        ]
        np.testing.assert_allclose(
            [row.precision, row.recall, row.accuracy, row.balanced_accuracy], 100 * np.array(expected)
        )


def test_regression_tables_agree_with_scikit_learn_and_no_prediction_is_negative(stored):
    tables = evaluate_runs(stored, "amount")
    rows = tables["predictions"]
    pair = rows["actual"], rows["prediction"]
    expected = (
        reference.root_mean_squared_error(*pair),
        reference.mean_absolute_error(*pair),
        reference.r2_score(*pair),
    )
    assert list(tables["scores"]["model"]) == pytest.approx(expected) and rows["prediction"].min() == 0
    assert tables["errors"]["rows"].sum() == 598
    for _, errors in tables["errors"].iterrows():
        residuals = (pair[0] - pair[1])[pair[1].between(errors["from"], errors["to"])]
        expected = len(residuals), residuals.mean(), (residuals**2).mean() ** 0.5
        assert list(errors[["rows", "mean_residual", "rmse"]]) == pytest.approx(expected)
    assert tables["residuals"]["95%"][0] == pytest.approx((pair[0] - pair[1]).quantile(0.95))
    assert (
        f"{(pair[1] == 0).sum()} predictions raised to 0" in invoke(stored, "evaluate", "-e", "amount").stdout
    )


def test_a_model_that_finds_no_rare_row_says_so_wherever_it_is_scored(stored):
    shortfall, scores = "does not beat the baseline", evaluate_runs(stored, "rare")["scores"]
    assert shortfall in stored("evaluate", "-e", "rare").stdout
    message = invoke(stored, "export", "-e", "rare", "-o", "m.h").stderr
    for text in (message, (stored.directory / "m.h").read_text().replace("\n *", "")):
        assert "Test accuracy {:.1f}%; baseline {:.1f}%".format(*scores.loc["accuracy"]) in text
        assert (
            shortfall in text
            and "recall 0.0% of 'yes'" in text
            and f"AUC {scores['model']['auc']:.3f}" in text
        )
    message = invoke(stored, "export", "-e", "amount", "--refit", "-o", "m.json").stderr
    assert "from predicting the mean" in message and shortfall not in message


def test_the_balanced_threshold_is_the_training_frequency_and_is_applied(stored):
    message = invoke(
        stored, "export", "-e", "rare", "--refit", "--threshold", "balanced", "-o", "m.json"
    ).stderr
    frequency = (pd.read_csv(stored.directory / "d.csv")["buyer"].dropna() == "yes").mean()
    assert read_json(stored)["threshold"] == pytest.approx(frequency)
    assert float(re.search(r"recall ([\d.]+)% of 'yes'", message)[1]) > 40 and "not reflect" not in message
    for options, threshold in (((), frequency), (("--threshold", 0.15), 0.15)):
        rows = pd.DataFrame(read_rows(stored, "predict", "m.json", "new.csv", *options))
        assert ((rows["prediction"] == "yes") == (rows["probability_yes"].astype(float) > threshold)).all()
    arguments = "export", "-e", "three", "--refit", "--threshold", "balanced", "-o", "m.json"
    assert "has 3 classes" in invoke_expecting_error(stored, *arguments)


def test_a_model_is_evaluated_on_the_labelled_rows_of_a_file(stored):
    invoke(stored, "export", "-e", "three", "--fold", 0, "-o", "m.json")
    table = make_table(50, seed=2)
    table.loc[[0, 1], "size"] = None, "XL"
    table.to_csv(stored.directory / "labelled.csv", index=False)
    result = invoke(stored, "evaluate", "m.json", "labelled.csv", "-o", "rows.csv")
    predictions = nnexp.load_model(stored.directory / "m.json").predict(table)[1:]
    assert re.search(
        rf"Accuracy \(%\) +{100 * (predictions == table['size'][1:]).mean():.1f} ", result.stdout
    )
    assert "Skipped 1 row without a target" in result.stderr and "unseen in training (XL)" in result.stderr
    rows = pd.read_csv(stored.directory / "rows.csv")
    assert rows["row"].tolist() == list(range(1, 50)) and rows["prediction"].tolist() == predictions.tolist()
    table.drop(columns="size").to_csv(stored.directory / "unlabelled.csv", index=False)
    for arguments, cause in (
        (("m.json", "unlabelled.csv"), "no column 'size'"),
        (("m.json",), "add a labelled table"),
        (("m.json", "labelled.csv", "--fold", 0), "Omit the options"),
        (("m.json", "labelled.csv", "-o", "labelled.csv"), "would overwrite"),
        (("-e", "three", "-o", "d.csv"), "would overwrite"),
    ):
        assert cause in invoke_expecting_error(stored, "evaluate", *arguments)


def test_intervals_cover_unseen_rows_and_widen_with_the_errors(stored):
    invoke(stored, "export", "-e", "amount", "--refit", "-o", "m.json")
    rows = pd.DataFrame(
        read_rows(stored, "predict", "m.json", "new.csv", "--interval", 0.9, "--keep", "amount"), dtype=float
    )
    rows = rows.sort_values("prediction")
    is_covered = rows["amount"].between(rows["prediction_lower"], rows["prediction_upper"]).to_numpy()
    assert 0.87 < is_covered.mean() < 0.95 and is_covered.reshape(5, -1).mean(axis=1).min() > 0.83
    margins = (rows["prediction_upper"] - rows["prediction"]).to_numpy()
    assert rows["prediction_lower"].min() == 0 and margins[-1] > 2 * margins[1000]
    for coverage, cause in (
        (0.999, "needs 1,999 held-out rows, and this model has the errors of 598"),
        (90, "such as 0.9"),
    ):
        assert cause in invoke_expecting_error(stored, "predict", "m.json", "new.csv", "--interval", coverage)


@given(st.integers(0, 1000), st.sampled_from([0.5, 0.8, 0.9]))
def test_the_interval_of_few_rows_is_the_conformal_order_statistic(seed, coverage):
    predictions, errors = np.random.default_rng(seed).integers(1, 999, (2, 19)).astype(float)
    half_widths = fit_calibration(predictions, predictions - errors).compute_half_widths(
        predictions, coverage
    )
    assert half_widths == pytest.approx(np.sort(errors)[round(20 * coverage) - 1])
    with pytest.raises(nnexp.InputError, match="needs 19 held-out rows"):
        fit_calibration(predictions[1:], errors[1:]).compute_half_widths(predictions, coverage)


@pytest.mark.parametrize("experiment", EXPERIMENTS)
def test_the_page_has_the_figures_and_holds_names_as_text(stored, experiment):
    invoke(stored, "evaluate", "-e", experiment, "-o", "page.html")
    page = (stored.directory / "page.html").read_text("utf-8")
    assert len(re.findall('<img alt="[^"]+" [^>]*base64,iVBOR', page)) == 3 and "Baseline" in page
    assert "<b>L" not in page and ("&lt;b&gt;L" in page) == (experiment == "three")


def test_effects_are_the_terms_of_a_linear_model(tmp_path):
    table = make_table(200)[["x", "z", "region"]]
    table["y"] = (
        3 * table["x"] - table["z"] + 2 * (table["region"] == "south") + 0.001 * np.sin(np.arange(200))
    )
    nnexp.run(
        {"dataset": {"data": table, "target": "y"}, "seeds": 1, "methods": ["linear"]},
        out=tmp_path,
        jobs=1,
        quiet=True,
    )
    model = nnexp.export(tmp_path, data=table)
    effects = compute_effects([(model.model, model.read_raw_values(table))], ["y"])
    assert [effect.name for effect in effects] == ["x", "z", "region"] and effects[2].points == [
        "north",
        "south",
    ]
    slopes = [np.polyfit(effect.points, effect.means[0], 1)[0] for effect in effects[:2]]
    assert [*slopes, *np.diff(effects[2].means[0])] == pytest.approx([3, -1, 2], abs=0.01)


def test_runs_on_a_frame_give_the_results_of_runs_on_its_file(stored, tmp_path):
    frame = pd.read_csv(stored.directory / "d.csv")
    dataset = {"data": frame, "target": "amount", "ignore": ["buyer", "size"], "folds": 3}
    methods = [{"method": "lbfgs", "hidden": [], "max_epochs": 30}]
    nnexp.run({"dataset": dataset, "seeds": 2, "methods": methods}, out=tmp_path, jobs=1, quiet=True)
    expected = nnexp.export(stored.directory / "results", "amount", refit=True)
    model = nnexp.export(tmp_path, data=frame, refit=True, method="lbfgs", output=tmp_path / "m.json")
    assert model.importances == expected.importances and next(iter(model.importances)) == "x"
    np.testing.assert_array_equal(
        nnexp.load_model(tmp_path / "m.json").predict_interval(frame), expected.predict_interval(frame)
    )
    assert nnexp.evaluate(tmp_path, data=frame)["errors"].equals(evaluate_runs(stored, "amount")["errors"])
    for data, cause in ((None, "Pass it as `data`"), (frame[1:], "is not the table")):
        with pytest.raises(nnexp.InputError, match=cause):
            nnexp.evaluate(tmp_path, data=data)
    with pytest.raises(nnexp.InputError, match="omit `data`"):
        evaluate_runs(stored, "amount", data=frame)


def test_a_model_exported_in_python_protects_its_config_from_predict(stored):
    nnexp.export(stored.directory / "results", "rare", output=stored.directory / "python.json")
    message = invoke_expecting_error(stored, "predict", "python.json", "new.csv", "-o", "rare.yaml")
    assert "would overwrite the input" in message


def test_a_model_of_one_class_is_correct_on_rows_of_that_class(cli):
    table = make_table(60)[["x", "buyer"]]
    table.assign(buyer="no").to_csv(cli.directory / "d.csv", index=False)
    table.to_csv(cli.directory / "test.csv", index=False)
    run_config(cli, "path: d.csv, test: test.csv, target: buyer", METHOD)
    tables = nnexp.evaluate(nnexp.export(cli.directory / "results"), data=cli.directory / "d.csv")
    scores = tables["scores"].set_index("metric")
    assert scores.loc["accuracy"].tolist() == [100, 100] and scores.model["log_loss"] < 1e-9


@pytest.mark.parametrize("threshold", [0, 0.33])
def test_the_table_of_thresholds_has_the_one_that_all_folds_apply(cli, threshold):
    make_table(200).to_csv(cli.directory / "d.csv", index=False)
    run_config(cli, f"path: d.csv, {EXPERIMENTS['rare']}, folds: 2", METHOD)
    tables = nnexp.evaluate(cli.directory / "results", threshold=threshold)
    accuracy = tables["thresholds"].set_index("threshold").accuracy[threshold]
    assert accuracy == pytest.approx(tables["scores"].model[0])


def test_a_table_is_loaded_again_with_its_parsing_options(cli):
    table = make_table(60)[["x", "z", "amount"]].rename(columns={"z": "вес"})
    table["day"] = [f"{1 + index % 11:02}/{1 + index % 7:02}/2024" for index in range(60)]
    table.to_csv(cli.directory / "d.csv", index=False, encoding="cp1251")
    options = {"target": "amount", "keep": ["day"], "day_first": True, "group": False}
    for name, source, data in (
        ("file", {"path": str(cli.directory / "d.csv"), "encoding": "cp1251"}, None),
        ("frame", {"data": table}, table),
    ):
        config = {"name": name, "dataset": source | options, "seeds": 1, "methods": ["linear"]}
        nnexp.run(config, out=cli.directory / "results", jobs=1, quiet=True)
        assert {"вес", "day"} <= nnexp.export(
            cli.directory / "results", name, data=data, refit=True
        ).importances.keys()


def test_runs_without_held_out_rows_have_no_evaluation_or_intervals(cli):
    make_table(60).to_csv(cli.directory / "d.csv", index=False)
    run_config(cli, "path: d.csv, target: amount, test_fraction: 0", METHOD)
    assert "no held-out rows" in invoke_expecting_error(cli, "evaluate")
    assert re.search(r"Training RMSE .*; baseline", invoke(cli, "export", "-o", "m.json").stderr)
    assert "held-out rows" in invoke_expecting_error(cli, "predict", "m.json", "d.csv", "--interval", 0.9)
    assert "amount = max(0, " in invoke(cli, "explain", "m.json").stdout


def test_an_activation_from_a_plugin_is_evaluated_with_it_and_never_exported(cli):
    make_table(60).to_csv(cli.directory / "d.csv", index=False)
    plugin = """import nnexp
class Square(nnexp.Activation):
    name = "square"
    def compute_output(self, net): return net * net
    def compute_derivative(self, net): return 2 * net
"""
    config = {"dataset": {"path": "d.csv", "target": "x"}, "seeds": 1, "methods": ["rprop"]}
    with chdir(cli.directory):
        runs = nnexp.run(
            config, plugins=cli.write("p.py", plugin), activation="square", max_epochs=9, jobs=1, quiet=True
        )
        scores = nnexp.evaluate(plugins="p.py")["scores"]
    assert scores["model"][0] == pytest.approx(runs["test_rmse"][0])
    assert "Give its file with --plugin" in invoke_expecting_error(cli, "evaluate")
    assert "which a plugin defines" in invoke_expecting_error(
        cli, "export", "--plugin", "p.py", "-o", "m.json"
    )
