"""Target copies, counters and repeated measures: what is asked, what is not, and how it is answered."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import yaml
from conftest import COMMAND
from hypothesis import given, settings
from hypothesis import strategies as st

import nnexp
from nnexp.data.columns import CategoricalColumn, NumericColumn
from nnexp.data.in_memory import build_training_dataset, load_frame
from nnexp.data.inference.association import Variable, compute_intraclass_correlation
from nnexp.data.inference.leakage import compute_leakage
from nnexp.data.spec import DataSpec

ROWS = np.arange(240)
NOISE = np.random.default_rng(0).normal(size=(4, 240))
SUBJECTS = ROWS // 8
EFFECTS = np.random.default_rng(1).normal(size=(2, 30))[:, SUBJECTS]
PANEL = {
    "unit": 7 * SUBJECTS + 3,
    "visit": ROWS % 8,
    "x": EFFECTS[1] + NOISE[1] / 3,
    "y": EFFECTS[0] + NOISE[2] / 3,
}
LABELS = np.array(["low", "mid", "top"])[(NOISE[1] > 0).astype(int) + (NOISE[1] > 1)]


def load_columns(columns, order=ROWS, **options):
    frame = pd.DataFrame({"z": NOISE[0]} | columns).iloc[order]
    return load_frame(frame, DataSpec(path="frame", target=["y"], **options))


def list_questions(*arguments, **options):
    return [(each.role, each.column) for each in load_columns(*arguments, **options).inferences.questions]


@pytest.mark.parametrize(
    ("role", "columns"),
    [
        ("copy", {"c": NOISE[1].round(2), "y": np.exp(NOISE[1])}),
        ("copy", {"c": np.where(ROWS % 3, -NOISE[1], np.nan), "y": NOISE[1]}),
        ("copy", {"c": pd.factorize(LABELS)[0], "y": LABELS}),
        ("copy", {"c": NOISE[1], "y": LABELS}),
        ("copy", {"c": LABELS, "y": NOISE[1]}),
        ("copy", {"c": LABELS, "y": LABELS == "mid"}),
        ("copy", {"c": LABELS == "mid", "y": LABELS}),
        ("counter", {"c": ROWS + 1, "y": ROWS / 50 + NOISE[1]}),
        ("counter", {"c": ROWS + 1, "y": np.sin(ROWS / 20) + NOISE[1] / 3}),
        ("counter", {"c": ROWS + 5001, "y": ROWS // 80}),
        ("group", {"c": SUBJECTS, "x": PANEL["x"], "y": PANEL["y"]}),
        ("group", {"c": [f"name {index}" for index in SUBJECTS], "y": EFFECTS[0] > 0}),
        (None, {"c": NOISE[1] + NOISE[2] / 50, "y": NOISE[1]}),
        (None, {"c": ROWS + 1, "y": NOISE[1]}),
        (None, {"c": ROWS + 1, "year": ROWS + 1780, "y": ROWS / 50 + NOISE[1]}),
        (None, {"c": SUBJECTS, "replicate": ROWS % 8, "y": np.sqrt(SUBJECTS) + NOISE[1] / 9}),
        (None, {"c": SUBJECTS, "x": PANEL["x"], "y": NOISE[2]}),
        (
            None,
            {
                "c": np.array(list("abcde"))[ROWS // 48],
                "x": ROWS // 48 + NOISE[1],
                "y": ROWS // 48 + NOISE[2],
            },
        ),
    ],
)
@pytest.mark.parametrize("name", ["voltage", "dose", "fish", "patient"])
def test_values_decide_the_question_under_any_name(role, columns, name):
    columns = {name if key == "c" else key: values for key, values in columns.items()}
    assert list_questions(columns) == ([(role, name)] if role else [])
    assert list_questions(columns, keep=[name]) == list_questions(columns, ignore=[name]) == []
    assert name in load_columns(columns, keep=[name]).schema.columns


@given(st.permutations(ROWS.tolist()))
@settings(max_examples=5)
def test_repeated_measures_are_found_in_any_row_order(order):
    assert list_questions(PANEL, order) == [("group", "unit")]


@pytest.mark.parametrize(
    "options", [{"group": "unit"}, {"group": False}, {"time": "visit"}, {"test_fraction": 0.0}]
)
def test_no_group_is_asked_for_where_the_options_decide_the_test_rows(options):
    assert list_questions(PANEL, **options) == []


def test_an_identifier_is_the_group_unless_the_target_clusters_more_within_another_column():
    named = load_columns(PANEL | {"unit_id": SUBJECTS})
    assert (named.inferences.options, named.inferences.questions) == ({"group": "unit_id"}, [])
    assert list_questions(PANEL | {"purchase_id": ROWS % 12}) == [("group", "unit")]


@pytest.mark.parametrize(("noise", "expected"), [(1e-3, []), (1.0, [("group", "unit")])])
def test_no_group_is_asked_for_where_unseen_subjects_score_as_well(noise, expected):
    assert (
        list_questions(PANEL | {"x": PANEL["y"] + noise * NOISE[3], "w": EFFECTS[1]}, keep=["x"]) == expected
    )


def test_subjects_are_found_under_a_trend_that_hides_their_effect():
    assert list_questions(PANEL | {"y": PANEL["visit"] + EFFECTS[0] * 0.7}) == [("group", "unit")]


@pytest.mark.parametrize(("group_count", "group_size"), [(100, 10), (10, 2_000)])
def test_the_leakage_is_the_fraction_of_variance_that_only_the_group_explains(group_count, group_size):
    rows = np.arange(group_count * group_size)
    groups, noise = rows // group_size, np.random.default_rng(0).normal(size=len(rows))

    def compute_for(target):
        group, y = (Variable(NumericColumn("c", values * 1.0), rows) for values in (groups, target))
        return compute_leakage(group, [group], y)

    assert compute_for(groups) == pytest.approx(1, abs=0.02)
    assert compute_for(noise) == pytest.approx(0, abs=0.02)


def test_the_intraclass_correlation_is_that_of_an_analysis_of_variance():
    def compute_expected(frame):
        within = ((frame - frame.groupby(SUBJECTS).transform("mean")) ** 2).sum().sum() / (240 - 30)
        return 1 - within / frame.var().sum()

    classes = (PANEL["y"] > 0).astype(int) + (PANEL["y"] > 1)
    for column, frame in (
        (NumericColumn("y", PANEL["y"].round(1)), pd.DataFrame(PANEL["y"].round(1)).rank()),
        (CategoricalColumn("y", classes, list("abc"), {}), pd.get_dummies(classes, dtype=float)),
    ):
        actual = compute_intraclass_correlation(SUBJECTS, Variable(column, ROWS))
        assert actual == pytest.approx(compute_expected(frame))


@pytest.fixture
def unclear_frame(tmp_path):
    frame = pd.DataFrame(PANEL | {"exp y": np.exp(PANEL["y"])})
    frame.to_csv(tmp_path / "d.csv", index=False)
    return frame


def test_without_a_terminal_init_stops_once_with_every_question(cli, unclear_frame):
    message = cli("init", "d.csv", "-t", "y", "-o", "c.yaml", status=2, input="").stderr
    assert all(flag in message for flag in ("--ignore 'exp y'", "--keep unit", "--group unit", "--no-group"))
    assert not (cli.directory / "c.yaml").exists()
    config = yaml.safe_load(cli("init", "d.csv", "-t", "y", "--ignore", "exp y", "--no-group").stdout)
    assert (config["dataset"]["ignore"], config["dataset"]["group"]) == (["exp y"], False)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_on_a_terminal_init_writes_the_answers(tmp_path, unclear_frame):
    controller, terminal = os.openpty()
    os.write(controller, b"2\n1\n")
    command = [*COMMAND, "init", "d.csv", "-t", "y"]
    config = subprocess.check_output(command, cwd=tmp_path, stdin=terminal, stderr=terminal, timeout=300)
    os.close(terminal)
    os.close(controller)
    dataset = yaml.safe_load(config)["dataset"]
    assert (dataset["keep"], dataset["group"]) == (["exp y"], "unit")


def test_run_asks_about_a_dataframe_but_the_estimators_do_not(tmp_path, unclear_frame):
    config = {
        "name": "t",
        "dataset": {"data": unclear_frame, "target": "y"},
        "methods": ["linear"],
        "seeds": 1,
    }
    with pytest.raises(
        nnexp.InputError, match=r'(?s)2 questions.*ignore: \["exp y"\].*group: unit.*group: false'
    ):
        nnexp.run(config, out=tmp_path / "results")
    assert len(nnexp.run(config, out=tmp_path / "results", jobs=1, ignore="exp y", group="unit")) == 1
    assert len(build_training_dataset(unclear_frame, PANEL["y"], "regression").inputs) == 5
