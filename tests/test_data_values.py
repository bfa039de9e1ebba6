"""The types and roles of columns, in training data and in the records for a model."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from table_loading import format_columns, get_input, load_content

from nnexp import InputError
from nnexp.data.in_memory import build_training_dataset, load_frame
from nnexp.data.model_inputs import RecordLayout, read_records
from nnexp.data.schema import Schema
from nnexp.data.spec import DataSpec, ReadOptions

AMOUNTS = [f"{index * 0.37:.2f}" for index in range(19)]
SHUFFLED = np.random.default_rng(0).permutation(90)[:60].tolist()


def read_new_records(directory, dataset, text, **options):
    (directory / "new.csv").write_text(text, encoding="utf-8")
    inputs, targets = ([column.name for column in part] for part in (dataset.inputs, dataset.targets))
    schema = Schema.from_record(dataset.build_split(0, 0.0).describe_encoding()["reading"])
    layout = RecordLayout(inputs, inputs + targets, targets, dataset.positions)
    return read_records(directory / "new.csv", schema, layout, ReadOptions(**options))


@pytest.mark.parametrize(
    ("separator", "fields", "other"),
    [
        (",", ["1.500", "959"], ["1", "2"]),
        (",", ["1.500", "959"], ["0.25", "2"]),
        (",", ["1.500", "9"], ["0.25", "2"]),
        (";", ["1.500", "2.250"], ["1", "2"]),
        (";", ["1,500", "2,250"], ["1", "2"]),
    ],
)
def test_a_number_that_could_be_two_asks_for_the_decimal_option(tmp_path, separator, fields, other):
    text = format_columns(separator, x=fields, z=other)
    with pytest.raises(InputError, match=r"data.csv:2: .* could be 1.5 or 1500. Set the decimal option"):
        load_content(tmp_path, text)
    values = {get_input(load_content(tmp_path, text, decimal=mark), "x").values[0] for mark in ".,"}
    assert values == {1.5, 1500}


@pytest.mark.parametrize(
    ("fields", "other", "expected"),
    [
        (["1.500", "959"], ["0,25", "2"], 1500),
        (["1.500", "0.959", "959"], ["1", "2"], 1.5),
        (["1.505", "9"], ["0.25", "2"], 1.505),
        (["1,500", "959"], ["0.25", "2"], 1500),
        (["1.500", "2.250"], ["1", "2"], 1.5),
        (["1.500", "1.234.567"], ["1", "2"], 1500),
    ],
)
def test_a_table_that_shows_its_decimal_mark_is_not_questioned(tmp_path, fields, other, expected):
    assert get_input(load_content(tmp_path, format_columns(x=fields, z=other)), "x").values[0] == expected


@given(st.lists(st.floats(-1e9, 1e9), min_size=1, max_size=8), st.sampled_from([".,", ",.", ", ", ".'"]))
def test_formatted_amounts_read_back_as_their_values(tmp_path_factory, values, marks):
    fields = [f"{value:,.2f}".translate(str.maketrans(".,", marks)) for value in values]
    text = format_columns(";", 16, x=fields, z="12")
    dataset = load_content(tmp_path_factory.mktemp("amounts"), text, keep=["x"], missing_values=[])
    assert get_input(dataset, "x").values[: len(values)] == pytest.approx(values, abs=0.006, rel=1e-6)


def test_new_records_use_the_stored_decimal_mark(tmp_path):
    dataset = load_content(tmp_path, format_columns(";", x=["1.948", "921"], z=["0,5", "2"]))
    assert read_new_records(tmp_path, dataset, "x;z\n1.500;5\n900;5").read_numbers("x").tolist() == [
        1500,
        900,
    ]
    with pytest.raises(InputError, match=r"new.csv:2: '1.500' .* decimal option"):
        read_new_records(tmp_path, dataset, "x,z\n1.500,0.25\n").read_numbers("x")
    assert read_new_records(tmp_path, dataset, "x,z\n1.500,0.25\n", decimal=".").read_numbers("x") == [1.5]


@pytest.mark.parametrize(
    ("form", "distinct_count"),
    [("({})", 30), ("({})", 3), ("{}-", 3), ("(${})", 30), ("-${}", 30), ("<{}", 30), ("{} kg", 30)],
)
def test_numbers_in_another_notation_never_become_categories(tmp_path, form, distinct_count):
    values = [index // 2 % distinct_count + 0.5 for index in range(60)]
    fields = [form.format(value) if index % 2 else value for index, value in enumerate(values)]
    with pytest.raises(InputError, match=r"data.csv:3: '.*0\.5.*' in column 'x' is not a number"):
        load_content(tmp_path, format_columns(x=fields))


@pytest.mark.parametrize(
    "levels",
    [
        ["0", "1", "2", "3+"],
        ["(1)", "(2)", "(3)"],
        ["<5", "5-9", ">9"],
        ["011", "11", "123"],
        ["00501", "94110"],
        ["12345678901234567891", "12345678901234567892"],
        ["EU", "NA", "AS"],
        ["APAC", "EMEA", "NA"],
        ["Na", "Mg", "Ca"],
        ["None", "Stone"],
        ["4", "6", "8"] * 19 + ["rotary"],
        [*map(str, range(1, 20)), "13A"] * 3,
        ["1.2.10", "1.3.11"],
    ],
)
def test_codes_keep_their_spelling_as_levels_and_classes(tmp_path, levels):
    dataset = load_content(tmp_path, format_columns(x=levels, kind=levels))
    for column in (get_input(dataset, "x"), dataset.targets[0]):
        assert [column.levels[index] for index in column.values[: len(levels)]] == levels


@pytest.mark.parametrize(
    ("fields", "options", "expected"),
    [
        (["1", "1.0", "2"], {}, ["1", "2"]),
        (["None", "1", "2"], {}, ["1", "2", "None"]),
        (["1", "2", "99"], {}, ["1", "2", "99"]),
        (["1", "2", "-999", "."], {}, ["1", "2"]),
        (["1.1", "1.10"], {"task": "classification"}, ["1.1", "1.10"]),
        (["yes", "no", "NA"], {"missing_values": []}, ["NA", "no", "yes"]),
        (["EU", "AS", "NA"], {"missing_values": {"kind": ["NA"]}}, ["AS", "EU"]),
    ],
)
def test_the_classes_of_a_target(tmp_path, fields, options, expected):
    assert load_content(tmp_path, format_columns(kind=fields), **options).targets[0].levels == expected


def test_numeric_overrides_leading_zeros(tmp_path):
    dataset = load_content(
        tmp_path, format_columns(x=["07", "12"], kind=["01", "5"]), numeric=["x"], task="regression"
    )
    assert [c.values[:2].tolist() for c in (dataset.inputs[0], *dataset.targets)] == [[7, 12], [1, 5]]


def test_a_marker_that_may_be_a_class_or_level_is_reported(tmp_path):
    text = format_columns(x=["red", "blue", "NA", "", "red"], kind=["alt", "other", "null"])
    level_warning, class_warning = load_content(tmp_path, text).get_warnings()
    assert "'NA'" in level_warning and "missing_values" in level_warning
    assert "20 rows" in class_warning and "'null'" in class_warning and "missing_values" in class_warning


@pytest.mark.parametrize(
    ("marker", "options"),
    [
        ("None", {}),
        (".", {}),
        ("-999.0", {}),
        ("−999", {}),
        ("9999", {}),
        ("-1.0", {"missing_values": ["-1"]}),
        ("absent", {"missing_values": {"X": ["absent"]}}),
    ],
)
def test_a_frequent_marker_among_numbers_is_missing_here_and_for_the_model(tmp_path, marker, options):
    fields = [field for amount in AMOUNTS for field in (amount, marker, marker)]
    dataset = load_content(tmp_path, format_columns(row_count=57, x=fields), **options)
    assert get_input(dataset, "x").missing.tolist() == [False, True, True] * 19
    assert dataset.info.input_count == 3
    values = read_new_records(tmp_path, dataset, f"x,z\n{marker},1\n2,1\n").read_numbers("x")
    np.testing.assert_array_equal(values, [np.nan, 2])


@pytest.mark.parametrize(
    ("fields", "options"),
    [
        ([*AMOUNTS, "-999"], {"missing_values": {"x": []}}),
        (["120", "450", "999"], {}),
        (["-800", "5", "-999"], {}),
        (["99", "199", "299", "999"], {}),
        (["95", "96", "97", "98", "99"], {}),
    ],
)
def test_a_plausible_or_declared_value_is_no_sentinel(tmp_path, fields, options):
    dataset = load_content(tmp_path, format_columns(x=fields, kind="aabbaab"), **options)
    assert not get_input(dataset, "x").missing.any() and not list(dataset.get_warnings())


@pytest.mark.parametrize("markers", [["-999", "-99"], ["-999", "-998"], ["997", "999"], ["-999.25", "9999"]])
def test_one_sentinel_does_not_hide_another(tmp_path, markers):
    dataset = load_content(tmp_path, format_columns(row_count=42, x=[*AMOUNTS, *markers]))
    assert get_input(dataset, "x").missing.tolist() == ([False] * 19 + [True] * 2) * 2
    assert dataset.inferences.options == {"missing_values": {"x": markers}}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (AMOUNTS + ["absent"] * 41, "'absent' in column 'x' is not a number.*missing_values"),
        (["1", "1e200"], r"data.csv:3: '1e200' in column 'x' is too large: the limit .* is 1e\+100"),
        (["1", "-inf"], "'-inf' in column 'x' is infinite"),
        ([f"word {index}" for index in range(1001)], "1,001 categories, past the limit of 1,000"),
        (["01/02/2024", "03/04/2024"], "'01/02/2024' in column 'x' .*day_first"),
        (["23-01-03", "23-02-20"], "'23-01-03' in column 'x' could start with the year"),
        (["2024-01-31 10:00 PST", "2024-01-30 10:00 CET"], "PST' .* time zone as an offset"),
        (["2024-02-30", "2024-01-01"], "'2024-02-30' in column 'x' is not a valid date"),
    ],
)
def test_an_unusable_column_is_refused_even_under_keep(tmp_path, fields, message):
    with pytest.raises(InputError, match=message):
        load_content(tmp_path, format_columns(row_count=max(60, len(fields)), x=fields), keep=["x"])


@pytest.mark.parametrize(
    ("name", "fields", "reason"),
    [
        ("", SHUFFLED, "row index"),
        ("", [0, 1, 2], "row index"),
        ("rownames", SHUFFLED, "row index"),
        ("Unnamed: 0", [5, 900, 33], "row index"),
        ("X", SHUFFLED, "row index"),
        ("CustomerID", [1000 + 7 * index for index in SHUFFLED], "identifier"),
        ("k", [0.3, 0.1 + 0.2], "constant"),
        ("k", [0.3, float(np.float32(0.3))], "constant"),
        ("k", [0, 0.1 + 0.2 - 0.3], "constant"),
        ("k", [1.6e-19, 3.2e-19], None),
        ("k", [1_700_000_000, 1_700_000_001], None),
        ("flag", [1, ""], None),
        ("year", range(1950, 2010), None),
        ("price_index", [100 + 7 * index for index in SHUFFLED], None),
        ("ticket", range(5001, 5061), "row index"),
        ("child", [0] * 20 + [*range(12)], None),
        ("session_no", range(1, 7), None),
        ("zip", [f"z{index}" for index in range(25)], None),
        ("period", ["2023M01", "2023M02"], "date"),
        ("dose", range(0, 300, 5), None),
        ("uv_index", range(12), None),
        ("color_id", [1, 2, 3], None),
        ("family", [1, 2, 3, 4, 5], None),
        ("day", ["3. März 2024", "4. März 2024"], "date"),
        ("subject", ["art", "law", "maths", "music"], None),
    ],
)
def test_which_first_columns_are_left_out(tmp_path, name, fields, reason):
    dataset = load_content(tmp_path, format_columns(**{name: fields}))
    assert list(dataset.inferences.dropped_columns.values()) == ([reason] if reason else [])
    assert len(dataset.inputs) == (1 if reason else 2)


@pytest.mark.parametrize(("row_count", "is_input"), [(1_500, False), (3_000, True)])
def test_a_category_with_many_levels_needs_rows_for_each(tmp_path, row_count, is_input):
    dataset = load_content(tmp_path, format_columns(row_count=row_count, c=[f"c{n}" for n in range(150)]))
    assert ("c" in dataset.schema.columns) == is_input


def test_a_kept_column_that_is_constant_within_rounding_error_is_not_magnified(tmp_path):
    dataset = load_content(tmp_path, format_columns(k=[0, 0.1 + 0.2 - 0.3]), keep=["k"])
    assert dataset.build_split(0, 0.0).inputs[0].scale == 1


@pytest.mark.parametrize(
    ("pattern", "time_of_day"),
    [
        *((pattern, 0) for pattern in "%Y-%m-%d %Y/%m/%d %d.%m.%Y %d/%m/%y %m/%d/%Y %d-%b-%y %Y%m%d".split()),  # noqa: SIM905
        ("%B %d, %Y", 0),
        ("%Y_%m_%d", 0),
        ("%Y%m%d 06:00", 0.25),
        ("%B %d, %Y at 06:00", 0.25),
        ("%a, %d %b %Y 06:00:00 GMT", 0.25),
        ("%Y-%m-%dT08:00:00+02:00", 0.25),
        ("%m/%d/%Y 6:00 PM", 0.75),
        ("%a %b %d %Y 07:00:00 GMT+0100", 0.25),
        ("%d/%m/%Y 1:00 PM UTC-05:00", 0.75),
    ],
)
def test_dates_are_left_out_or_become_days(tmp_path, pattern, time_of_day):
    text = format_columns(day=pd.date_range("2024-01-01", periods=15).strftime(pattern))
    dataset = load_content(tmp_path, text)
    assert dataset.inferences.dropped_columns == {"day": "date"}
    assert "time: day" in " ".join(dataset.get_warnings())
    days = get_input(load_content(tmp_path, text, keep=["day"]), "day").values
    assert days[:15].tolist() == [19723 + index + time_of_day for index in range(15)]


@pytest.mark.parametrize("pattern", ["%d-%b-%y", "%d/%m/%y", "%b %d, %y"])
def test_a_two_digit_year_is_from_1969_to_2068(tmp_path, pattern):
    days = pd.to_datetime(["1969-03-25", "1975-03-05", "2068-03-05"])
    dataset = load_content(tmp_path, format_columns(day=days.strftime(pattern)), keep=["day"])
    assert get_input(dataset, "day").values[:3].tolist() == (days - pd.Timestamp(0)).days.tolist()


@pytest.mark.parametrize("fields", [["NA", "WW", "WM"], ["NA", "TX", "NY"]])
def test_na_beside_other_short_codes_is_missing(tmp_path, fields):
    assert load_content(tmp_path, format_columns(kind=fields)).targets[0].levels == sorted(fields[1:])


@pytest.mark.parametrize("markers", [["-99.9"], None])
def test_a_marker_matches_in_a_float32_column(markers):
    frame = pd.DataFrame({"x": np.float32([1.5, -99.9, 2.5] * 9), "kind": range(27)})
    dataset = load_frame(frame, DataSpec(path="f", target=["kind"], missing_values=markers))
    assert dataset.inputs[0].missing.tolist() == [False, True, False] * 9
    assert dataset.schema.columns["x"].missing_values == ["-99.9"]


def test_a_training_dataset_reads_numbers_that_are_held_as_text():
    frame = pd.DataFrame({"a": AMOUNTS, "b": [*range(18), "?"], "c": ["007"] * 9 + ["7"] * 10})
    a, b, c = build_training_dataset(frame, np.arange(19.0), "regression").inputs
    assert a.values.tolist() == list(map(float, AMOUNTS)) and c.levels == ["007", "7"]
    np.testing.assert_array_equal(b.values, [*range(18), np.nan])


def test_new_records_use_the_stored_date_order_and_levels(tmp_path):
    text = format_columns(day=["01/02/1970", "03/02/1970"], z=["011", "11", "5"])
    dataset = load_content(tmp_path, text, keep=["day"], day_first=True)
    records = read_new_records(
        tmp_path, dataset, "z,day\n011,02/01/70\n11.0,1970-01-02\n,\n\n05,2 Jan 1970\n"
    )
    np.testing.assert_array_equal(records.read_numbers("day"), [1, 1, np.nan, 1])
    match = records.read_levels("z", get_input(dataset, "z").spellings)
    assert (match.indices.tolist(), match.unseen) == ([1, 2, -1, -2], ["05"])


@pytest.mark.parametrize(
    ("training", "text", "expected"),
    [
        ("a,kind\nNew York,p\nRome,q\n", "a\nNew York\n\nRome\n", ["New York", "", "Rome"]),
        ("a,kind\naverage,q\ngood,p\n", "a\ngood\naverage\n", ["good", "average"]),
        ("a,kind\n# 1,p\n# 2,q\n# end\n", "a,b\n# 1,x\n# 2,x\n", ["# 1", "# 2"]),
        ("1,2,3,p\n4,5,6,q\n", ",,\n9,,\n1,2,3\n,,\n", ["", "9", "1", ""]),
        ("u,v,p\nw,x,q\nu,x,p\n", "u,v\nw,x\n", ["u", "w"]),
    ],
)
def test_each_record_is_one_row(tmp_path, training, text, expected):
    dataset = load_content(
        tmp_path, training, target=[training.split("\n")[0].count(",") + 1], test_fraction=0.0
    )
    assert read_new_records(tmp_path, dataset, text).read_texts(dataset.inputs[0].name) == expected


def test_a_header_that_shifts_positional_columns_is_refused():
    layout = RecordLayout(["x1", "x2"], ["x0", "x1", "x2", "y"], ["y"], ["x0", "x1", "x2", "y"])
    with pytest.raises(InputError, match="differently by name and by position\\. Name them x0, x1, x2"):
        read_records(pd.DataFrame({"x1": [5], "x2": [6], "x3": [7]}), Schema(), layout)
    records = read_records(pd.DataFrame({"x1": [5], "x2": [6], "x0": [7]}), Schema(), layout)
    assert records.read_numbers("x1").tolist() == [5]


def test_a_dataframe_is_the_same_data_as_its_file(tmp_path):
    dataset = load_content(
        tmp_path, format_columns(id=range(60), x=[1.5, "", 3], c=["p", "q", ""], b=[True, False])
    )
    frame = pd.read_csv(tmp_path / "data.csv")
    first, second = (load_frame(frame, DataSpec(path="frame", target=[name])) for name in ("kind", "z"))
    assert (first.digest, first.source) == (dataset.digest, {"target": ["kind"]})
    assert (
        first.content_hash
        == second.content_hash
        != load_frame(frame[1:], DataSpec(path="f", target=["z"])).content_hash
    )


def test_a_training_dataset_keeps_every_column_and_takes_values_literally():
    frame = pd.DataFrame({"id": range(30), "k": 1.0, "x": [1, 2, -999] * 10, "c": ["NA", "na", None] * 10})
    dataset = build_training_dataset(frame, np.arange(30) % 2, "classification")
    assert [column.name for column in dataset.inputs] == ["id", "k", "x", "c"]
    assert (dataset.inputs[2].values[2], dataset.inputs[3].values[:3].tolist()) == (-999, [0, 1, -1])
    assert dataset.info.row_count == 30
