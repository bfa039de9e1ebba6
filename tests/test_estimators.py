"""The scikit-learn estimators and `load_model`."""

import re
import subprocess
import sys
from datetime import date, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from runtimes import predict_with_c, predict_with_onnxruntime
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import nnexp
from nnexp import CompactClassifier, CompactRegressor
from nnexp.cli.models import predict

SMALL = {"hidden": 2, "restarts": 1}


def make_table(row_count=300, seed=0):
    """Return inputs of every supported dtype, and a target that depends on all but `noise`."""
    generator = np.random.default_rng(seed)
    x, price = generator.normal(size=row_count), generator.lognormal(3, 1.5, row_count)
    soil, is_missing = generator.choice(["clay", "NA", "011"], row_count), generator.random(row_count) < 0.3
    target = 3 * np.abs(x) + np.log(price) + 2 * (soil == "NA") + 2 * is_missing
    frame = pd.DataFrame(
        {
            "noise": generator.normal(size=row_count),
            "x": x,
            "price": price,
            "soil": pd.Categorical(np.where(generator.random(row_count) < 0.03, None, soil)),
            "count": pd.Series(generator.integers(5, size=row_count), dtype="Int64").mask(is_missing),
        }
    )
    return frame, pd.Series(target + generator.normal(0, 0.1, row_count), name="yield")


@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")  # scikit-learn casts an infinite y
@pytest.mark.parametrize("estimator_class", [CompactClassifier, CompactRegressor])
def test_estimator_passes_the_checks_of_scikit_learn(estimator_class):
    check_estimator(estimator_class(**SMALL), on_skip=None)


@pytest.fixture(scope="module", params=["classification", "regression"])
def exported(request, tmp_path_factory):
    """A fitted estimator, new rows, its predictions for them, and the directory of its exports."""
    (frame, target), (new_frame, new_target) = make_table(), make_table(60, seed=1)
    settings = {"hidden": (4, 3), "shortcuts": True, "restarts": 1}
    if request.param == "regression":
        estimator = CompactRegressor(**settings).fit(frame, target)
        assert estimator.score(new_frame, new_target) > 0.85
        expected = estimator.predict(new_frame)[:, None]
    else:
        labels, new_labels = (
            np.array(["low", "+mid", "01"])[np.digitize(y, [6, 8])] for y in (target, new_target)
        )
        estimator = CompactClassifier(**settings).fit(frame, labels)
        assert estimator.score(new_frame, new_labels) > 0.7
        expected = estimator.predict_proba(new_frame)
    assert {"x", "price", "soil", "count"} <= set(estimator.model_.input_names)
    directory = tmp_path_factory.mktemp("exports")
    for name in ("m.json", "m.onnx", "m.h"):
        estimator.export(directory / name)
    return estimator, new_frame, expected, directory


def test_predict_command_agrees_with_the_estimator(exported):
    estimator, frame, expected, directory = exported
    frame.to_csv(directory / "new.csv", index=False)
    paths = [str(directory / name) for name in ("m.json", "new.csv", "out.parquet")]
    result = CliRunner().invoke(predict, [*paths[:2], "-o", paths[2]], catch_exceptions=False)
    assert result.exit_code == 0
    output = pd.read_parquet(paths[2])
    np.testing.assert_allclose(output.select_dtypes("number"), expected, rtol=1e-9, atol=1e-12)
    assert output["prediction"].tolist() == pytest.approx(estimator.predict(frame).tolist())
    loaded = nnexp.load_model(paths[0])
    assert loaded.predict(frame[frame.columns[::-1]]).tolist() == estimator.predict(frame).tolist()


def test_the_model_takes_a_polars_frame(exported):
    estimator, frame, _, _ = exported
    polars_frame = pytest.importorskip("polars").from_pandas(frame)
    assert estimator.model_.predict(polars_frame).tolist() == estimator.predict(frame).tolist()


def test_onnxruntime_agrees_with_the_estimator(exported):
    _, frame, expected, directory = exported
    columns = frame.astype(object).where(frame.notna(), None)
    actual = predict_with_onnxruntime(directory / "m.onnx", columns)[-1]
    np.testing.assert_allclose(actual, expected, rtol=1e-7, atol=1e-10)


def test_c_agrees_with_the_estimator(exported):
    estimator, frame, expected, directory = exported
    constants = re.findall(r"#define M_LEVEL_SOIL_\w+ (\d) /\* (\w+)", (directory / "m.h").read_text())
    columns = frame.assign(soil=frame["soil"].map({level: int(index) for index, level in constants}))
    raw = columns[estimator.model_.input_names].astype(float).to_numpy().T
    np.testing.assert_allclose(predict_with_c(directory, {"m": raw})["m"], expected, atol=1e-4)


def test_load_model_predicts_without_numba_or_scikit_learn(exported):
    _, frame, _, directory = exported
    frame.to_parquet(directory / "new.parquet")
    script = (
        "import sys, pandas, nnexp;"
        "rows = nnexp.load_model('m.json').predict(pandas.read_parquet('new.parquet'));"
        "print(len(rows), {'numba', 'sklearn'} & set(sys.modules))"
    )
    process = subprocess.run([sys.executable, "-c", script], cwd=directory, capture_output=True, text=True)
    assert process.stdout == "60 set()\n", process.stderr


def test_importances_are_the_shares_of_a_linear_function():
    inputs = np.random.default_rng(0).normal(size=(600, 4)) * [1, 100, 1, 1]
    estimator = CompactRegressor(**SMALL).fit(
        inputs, inputs @ [1, 0.03, 0, -6] + 0.01 * np.sin(np.arange(600))
    )
    np.testing.assert_allclose(estimator.feature_importances_, [0.1, 0.3, 0, 0.6], atol=0.03)


def test_budgets_hold_and_no_file_is_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    estimator = CompactRegressor(weight_budget=np.int64(9), input_budget=2, **SMALL).fit(*make_table())
    assert 2 <= estimator.weight_count_ <= 9 and 1 <= np.count_nonzero(estimator.feature_importances_) <= 2
    assert not list(tmp_path.iterdir())


def test_the_flash_budget_and_a_threshold_reach_the_exports(tmp_path):
    frame, target = make_table()
    estimator = CompactClassifier(flash_budget=900, **SMALL).fit(frame, target > 6)
    estimator.export(tmp_path / "m.json", threshold=0.2)
    estimator.export(tmp_path / "m.h", integer=True)
    model = nnexp.load_model(tmp_path / "m.json")
    assert (model.threshold, model.model.origin["settings"]["flash_budget"]) == (0.2, 900)
    assert "m_classify(const int16_t" in (tmp_path / "m.h").read_text()
    assert "0.2, which the scores do not reflect" in repr(model)


def test_identifier_and_date_columns_are_inputs():
    days = np.random.default_rng(0).permutation(100)
    frame = pd.DataFrame({"id": np.arange(100), "day": pd.to_datetime(days, unit="D"), "constant": "a"})
    target = frame["id"] + days + np.sin(np.arange(100))
    estimator = CompactRegressor(**SMALL).fit(frame, target)
    assert estimator.score(frame, target) > 0.99 and list(estimator.feature_names_in_) == list(frame)


@pytest.mark.parametrize(
    "convert",
    [np.ndarray.tolist, np.asarray, lambda rows: pd.DataFrame(rows, columns=[5, 2]).infer_objects()],
    ids=["list", "object array", "integer labels"],
)
def test_unnamed_columns_of_mixed_types_keep_their_types(convert, tmp_path):
    x, is_odd = np.linspace(0, 1, 60), np.arange(60) % 2
    table = convert(
        np.array(list(zip(x.tolist(), np.where(is_odd, "odd", "even").tolist(), strict=True)), object)
    )
    target = x + is_odd + 0.001 * np.sin(np.arange(60))
    estimator = CompactRegressor(**SMALL).fit(table, target)
    np.testing.assert_allclose(estimator.predict(table), target, atol=0.02)
    assert estimator.weight_count_ < 12
    estimator.export(tmp_path / "m.json")
    loaded = nnexp.load_model(tmp_path / "m.json")
    np.testing.assert_allclose(
        loaded.predict(np.array(table, object) if type(table) is list else table), target, atol=0.02
    )


@pytest.mark.parametrize(
    "convert", [lambda n: Decimal(n) / 4, lambda n: date(2020, 1, 1) + timedelta(n)], ids=["Decimal", "date"]
)
def test_object_columns_of_quantities_predict_unseen_values(convert):
    target = np.arange(0, 80, 2) + 0.01 * np.sin(np.arange(40))
    estimator = CompactRegressor(**SMALL).fit(pd.DataFrame({"x": map(convert, range(0, 80, 2))}), target)
    actual = estimator.predict(pd.DataFrame({"x": [convert(11), convert(61)]}))
    np.testing.assert_allclose(actual, [11, 61], atol=0.1)


def test_booleans_equal_0_and_1_and_float_levels_match_their_csv_spelling(tmp_path):
    flags, levels = np.arange(60) % 2 == 1, np.array([1.5, 2, -3])[np.arange(60) % 3]
    target = 5 * flags + levels + 0.001 * np.sin(np.arange(60))
    frame = pd.DataFrame({"flag": flags, "level": pd.Categorical(levels)})
    estimator = CompactRegressor(**SMALL).fit(frame, target)
    frame.to_csv(tmp_path / "new.csv", index=False)
    for data in (frame, frame.astype({"flag": int}), tmp_path / "new.csv"):
        np.testing.assert_allclose(estimator.model_.predict(data), target, atol=0.02)
    with pytest.raises(ValueError, match="'maybe' in column 'flag' is not a number"):
        estimator.predict(frame.assign(flag="maybe"))
    estimator.fit(flags[:, None], target - levels)
    np.testing.assert_allclose(estimator.predict(np.array([[0.0], [1.0]])), [0, 5], atol=0.02)


@pytest.mark.parametrize(("dtype", "expected"), [("Int64", ["0", "1"]), ("boolean", ["False", "True"])])
def test_nullable_labels_keep_their_spelling(dtype, expected):
    x = np.linspace(-1, 1, 20)[:, None]
    estimator = CompactClassifier(**SMALL).fit(x, pd.Series(x[:, 0] > 0).astype(dtype))
    assert estimator.model_.classes == list(map(str, estimator.predict(x[[0, -1]]))) == expected


def test_estimator_works_in_a_pipeline_and_a_parallel_search():
    frame, target = make_table(150)
    search = GridSearchCV(
        CompactRegressor(**SMALL), {"input_budget": [1, 5]}, cv=2, n_jobs=2, error_score="raise"
    )
    assert search.fit(frame, target).best_params_ == {"input_budget": 5}
    pipeline = make_pipeline(StandardScaler(), CompactClassifier(**SMALL))
    assert cross_val_score(pipeline, frame[["x", "noise"]], frame["x"] > 0, cv=2).min() > 0.9


def test_invalid_arguments_are_named(exported):
    estimator, frame, _, _ = exported
    with pytest.raises(ValueError, match="hidden is 0"):
        CompactRegressor(hidden=0).fit(*make_table(30))
    with pytest.raises(ValueError, match="y has a value past the limit"):
        CompactRegressor().fit([[0], [1]], [0, 1e200])
    with pytest.raises(ValueError, match="Feature names seen at fit time, yet now missing:\n- soil"):
        estimator.predict(frame.drop(columns="soil"))
    with pytest.warns(UserWarning, match=r"soil: 60 rows with a category unseen in training \(peat\)"):
        estimator.predict(frame.assign(soil="peat"))
    with pytest.raises(ValueError, match="'x0' contains infinity"):
        CompactRegressor(**SMALL).fit(frame[["x"]].to_numpy(), frame["x"]).predict(np.array([[np.inf]]))
    with pytest.raises(ValueError, match="'x'"):
        estimator.predict(frame.assign(x=np.inf))
