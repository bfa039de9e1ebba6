"""Splits: strata, copied records, groups and time, and what enters a data set's hash."""

import numpy as np
import pytest
from conftest import format_csv, read_cells
from hypothesis import given
from hypothesis import strategies as st
from table_loading import format_columns, load_content

from nnexp import InputError, bundled
from nnexp.data.catalog import TABLES
from nnexp.data.columns import NumericColumn
from nnexp.data.loading import load_named
from nnexp.data.splitting.splits import compute_strata


def load_arrays(directory, inputs, target, **options):
    header = [*(f"x{index}" for index in range(inputs.shape[1])), "kind"]
    rows = ([*row, value] for row, value in zip(inputs.tolist(), target.tolist(), strict=True))
    return load_content(directory, format_csv([header, *rows]), **options)


def count_shared_labels(labels, *partitions):
    return sum(len(set(labels[rows])) for rows in partitions) - len(set(labels[np.concatenate(partitions)]))


def test_preprocessing_is_fitted_on_training_rows_only(tmp_path):
    (tmp_path / "test.csv").write_text("x,c,kind\n1000,new,a\n,p,b\n")
    split = load_content(tmp_path, "x,c,kind\n1,p,a\n3,q,b\n,q,b\n9,q,\n", test="test.csv").build_split(
        0, 0.0
    )
    assert split.train.inputs.tolist() == [[1, 0, 0], [0, 1, 1], [-1, 1, 0], [0, 0, 1], [1, 1, 1]]
    assert split.test.inputs.tolist() == [[0, 1], [0, 0], [998, 0], [0, 1], [1, 1]]
    assert split.problem.input_columns.tolist() == [0, 0, 1, 1]


@given(st.integers(0, 99), st.integers(2, 5), st.booleans())
def test_splits_are_stratified_and_keep_copies_together(tmp_path_factory, seed, part_count, has_folds):
    random = np.random.default_rng(seed)
    records = random.integers(150, size=200)
    is_rare = records % 4 == 0
    options = {"folds": part_count} if has_folds else {"test_fraction": 1 / part_count}
    inputs = random.normal(size=(150, 2)).round(3)[records]
    dataset = load_arrays(tmp_path_factory.mktemp("split"), inputs, is_rare, split_seed=seed, **options)
    tested_rows = []
    for fold in range(dataset.folds or 1):
        train, validation, test = dataset.get_row_indices(fold, 0.2)
        assert sorted([*train, *validation, *test]) == list(range(200))
        assert count_shared_labels(records, train, validation, test) == 0
        assert is_rare[test].sum() == pytest.approx(is_rare.sum() / part_count, abs=4)
        tested_rows += list(test)
    assert not has_folds or sorted(tested_rows) == list(range(200))


@pytest.mark.parametrize("kind", ["binary", "ages", "redundant", "regression"])
def test_rows_that_are_equal_by_chance_are_independent(tmp_path, kind):
    random = np.random.default_rng(0)
    patterns = random.integers(50 if kind == "ages" else 4, size=1000)
    inputs = np.column_stack([patterns // 2 + 10, patterns % 2] * (15 if kind == "redundant" else 1))
    target = patterns + random.normal(size=1000) if kind == "regression" else patterns % 3 == 0
    dataset = load_arrays(tmp_path, inputs, target)
    train, _, test = dataset.get_row_indices(0, 0.0)
    assert len(test) == 250 and set(patterns[train]) == set(patterns)
    assert len(set(dataset.groups)) == 1000


@pytest.mark.parametrize("kind", ["oversampled", "sparse discrete", "continuous target"])
def test_copied_records_stay_together(tmp_path, kind):
    random = np.random.default_rng(0)
    records = np.repeat(np.arange(100), random.integers(1, 4, 100))
    inputs, target = random.integers(5, size=(100, 9)), random.integers(2, size=100)
    if kind == "oversampled":
        inputs, records = random.normal(size=(100, 2)).round(4), np.append(np.arange(100), [0, 1, 2] * 30)
    elif kind == "continuous target":
        inputs, target = inputs[:, :2], random.normal(size=100).round(5)
    dataset = load_arrays(tmp_path, inputs[records], target[records])
    train, _, test = dataset.get_row_indices(0, 0.0)
    assert len(test) > 20 and count_shared_labels(records, train, test) == 0
    assert f"kept {len(records) - 100} copied rows" in " ".join(dataset.get_warnings())
    independent = load_arrays(tmp_path, inputs[records], target[records], group=False)
    assert len(set(independent.groups)) == len(records) and not list(independent.get_warnings())


def test_passengers_with_the_same_class_sex_and_age_are_distinct(tmp_path):
    random = np.random.default_rng(0)
    sex, cabin_class = random.integers(2, size=1300), random.integers(3, size=1300)
    age = np.where(random.random(1300) < 0.4, np.nan, random.gamma(4, 8, 1300).round())
    inputs = np.column_stack([sex, 1 - sex, cabin_class, age])
    assert len(set(load_arrays(tmp_path, inputs, random.random(1300) < 0.2 + 0.6 * sex).groups)) == 1300


@pytest.mark.parametrize(
    ("name", "form", "group_count", "options"),
    [
        ("patient_id", "P{}", 30, {}),
        ("CustomerID", "10{}", 30, {"folds": 3}),
        ("patient_id", "P{}", 30, {"ignore": ["patient_id"]}),
        ("farm", "{}", 8, {"group": "farm"}),
    ],
)
def test_a_group_stays_on_one_side_and_is_no_input(tmp_path, name, form, group_count, options):
    text = format_columns(row_count=120, **{name: [form.format(index) for index in range(group_count)]})
    dataset = load_content(tmp_path, text, **options)
    partitions = dataset.get_row_indices(0, 0.3)
    assert all(map(len, partitions)) and count_shared_labels(np.arange(120) % group_count, *partitions) == 0
    assert len(dataset.inputs) == 1
    assert len(set(dataset.build_split(0, 0.0).problem.groups)) < group_count


def test_a_test_file_may_lack_only_the_columns_that_are_left_out(tmp_path):
    text = format_columns(rownames=range(60), x=[1, 2, 3])
    (tmp_path / "test.csv").write_text(format_columns(row_count=9, x=[1, 2, 3]))
    assert len(load_content(tmp_path, text, test="test.csv").get_row_indices(0, 0.0)[2]) == 9
    for name in ("x", "kind"):
        (tmp_path / "test.csv").write_text(format_columns(row_count=9, **{"x": [1, 2]} | {name: None}))
        with pytest.raises(InputError, match=f"test.csv has no column '{name}'"):
            load_content(tmp_path, text, test="test.csv")


def test_grouping_can_be_turned_off_and_changes_the_hash(tmp_path):
    text = format_columns(patient_id=range(12))
    grouped, independent = (load_content(tmp_path, text, group=g, test_fraction=0.0) for g in (None, False))
    assert (len(set(grouped.groups)), len(set(independent.groups))) == (12, 60)
    assert grouped.digest != independent.digest


def test_a_copy_under_another_identifier_joins_its_group(tmp_path):
    text = format_columns(
        row_count=200, user_id=range(50), z=np.random.default_rng(0).normal(size=199).tolist()
    )
    groups = load_content(tmp_path, text).groups
    assert groups[0] == groups[49] and len(set(groups)) == 49


def test_a_given_split_that_divides_a_group_is_reported(tmp_path):
    text = format_columns(patient_id=range(15), part=["train", "test"])
    assert "share 15 values of patient_id" in " ".join(
        load_content(tmp_path, text, split="part").get_warnings()
    )


def test_time_tests_the_latest_rows_and_chains_folds_forward(tmp_path):
    days = np.arange(60) * 7 % 20 + 1
    text = format_columns(day=[f"{day}.03.2024" for day in days])

    def get_days(dataset, fold, validation_fraction):
        return [sorted(set(days[rows])) for rows in dataset.get_row_indices(fold, validation_fraction)]

    dataset = load_content(tmp_path, text, time="day")
    assert get_days(dataset, 0, 0.2) == [[*range(1, 13)], [13, 14, 15], [*range(16, 21)]]
    assert [column.name for column in dataset.inputs] == ["z"]
    assert dataset.build_split(0, 0.0).problem.times.tolist() == (days[days < 16] - 1).tolist()
    dataset = load_content(tmp_path, text, time="day", folds=3)
    for fold, end in enumerate((6, 11, 16)):
        assert get_days(dataset, fold, 0.0) == [[*range(1, end)], [], [*range(end, end + 5)]]
    assert [len(rows) for rows in dataset.merge_partitions().get_row_indices(0, 0.0)] == [60, 0, 0]


def test_a_subject_is_as_late_as_its_last_row(tmp_path):
    subjects = np.arange(60) // 3
    days = 2 * subjects + np.tile([0, 3, 7], 20)  # the subjects overlap in time
    dataset = load_content(tmp_path, format_columns(who=subjects, day=days), group="who", time="day")
    train, validation, test = dataset.get_row_indices(0, 0.2)
    assert count_shared_labels(subjects, train, validation, test) == 0
    assert set(subjects[test]) == set(range(15, 20))


@pytest.mark.parametrize(
    ("fields", "message"),
    [([1, 2, ""], "data.csv:4: the time 't' is missing"), ("pq", "neither dates nor"), ([5], "too few")],
)
def test_an_unusable_time_is_refused(tmp_path, fields, message):
    with pytest.raises(InputError, match=message):
        load_content(tmp_path, format_columns(t=fields), time="t")


@given(st.lists(st.integers(0, 9), min_size=1, max_size=250))
def test_regression_strata_are_quantile_bins_of_stable_ranks(values):
    ranks = np.argsort(values, kind="stable").argsort()
    expected = ranks * min(10, 1 + len(values) // 20) // len(values)
    assert compute_strata([NumericColumn("y", np.array(values, float))]).tolist() == expected.tolist()


def test_only_a_changed_split_or_encoding_changes_the_released_hash(tmp_path):
    """The literals are the hashes that version 0.1.0 gives."""
    assert load_content(tmp_path, format_columns(c=["p", "q", ""])).digest == "eb2139bca3d25cdf2948"
    assert load_content(tmp_path, format_columns(x=[1, 2, ""])).digest != "4e0d09399bba0d50f292"
    assert (
        load_content(tmp_path, format_columns(x="12", z=None), test_fraction=0.0).digest
        != "76fde1cd90cc810b5a43"
    )


def test_bundled_data_sets_have_their_published_sizes():
    for name, sizes in {
        "monk2": (17, 1, 169, 432),
        "glass_s": (9, 6, 107, 53),
        "glass3_l": (9, 6, 161, 53),
    }.items():
        split = load_named(name).build_split(0, 0.0)
        shape = split.problem.shape
        assert (shape.input_count, shape.output_count, shape.row_count, len(split.test.labels)) == sizes


@pytest.mark.parametrize("name", TABLES)
def test_a_bundled_table_has_the_size_that_its_readme_gives(name):
    dataset = load_named(name)
    row = f"| `{name}` | {len(dataset.split_assignments):,} | {len(dataset.inputs)} | "
    target = dataset.targets[0]
    row += f"`{target.name}`" if dataset.regression else f"{len(target.levels)} classes"
    assert row in (bundled.DATASETS / "README.md").read_text(encoding="utf-8")
    assert not dataset.inferences.options and not dataset.inferences.dropped_columns


def test_only_bundled_tables_take_folds_and_a_split_seed(tmp_path):
    config = "dataset: [xor, iris, {name: wine, folds: 3}]\nmethods: [linear]"
    xor, iris, wine = (cell.dataset for cell in read_cells(tmp_path, config, "split_seed=2"))
    assert (xor.digest, iris.source) == (load_named("xor").digest, {"bundled": "iris", "split_seed": 2})
    assert wine.folds == 3 and wine.digest == load_named("wine", 3, 2).digest != load_named("wine", 3).digest
    with pytest.raises(InputError, match="folds cannot be set for 'monk1', only for: australian"):
        read_cells(tmp_path, "dataset: {name: monk1, folds: 3}\nmethods: [linear]")
