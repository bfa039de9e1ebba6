"""File formats and layouts, as people and programs save them."""

import gzip
import io
import subprocess
import sys
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from conftest import format_csv, make_plant_table
from hypothesis import given, settings
from hypothesis import strategies as st
from table_loading import format_columns, get_input, load_content, save_workbook

from nnexp import InputError
from nnexp.data.number_parsing import parse_number_candidates
from nnexp.data.readers import csv_parser
from nnexp.data.readers.arrow_strings import build_strings, parse_floats

TABLE = make_plant_table(60)
CLEAN = format_csv(TABLE)
VALUES = np.random.default_rng(0).uniform(1, 9, (40, 3)).round(2)


def map_fields(function, rows=slice(1, None)):
    table = [list(row) for row in TABLE]
    table[rows] = [list(map(function, row)) for row in table[rows]]
    return table


def format_arff(table):
    types = {"soil": "{clay,sand,loess}", "kind": "{fern,moss,möhre}"}
    header = "".join(f"@attribute {name} {types.get(name, 'numeric')}\n" for name in table[0])
    return f"% plants\n@relation plants\n{header}@data\n" + format_csv(table[1:])


FILLED = map_fields(lambda field: field or "?")
SAVED = {
    "semicolons.csv": format_csv(map_fields(lambda field: field.replace(".", ",")), ";"),
    "tabs.tsv": format_csv(TABLE, "\t"),
    "bom.csv": ("\ufeff" + CLEAN).replace("\n", "\r\n"),
    "windows.csv": CLEAN.encode("cp1252"),
    "unicode.txt": format_csv(TABLE, "\t").encode("utf-16"),
    "utf16 without bom.csv": CLEAN.encode("utf-16-le"),
    "title.csv": "Plants, 2024\n\n" + CLEAN,
    "padded title.csv": "Plants,,,,,,\n2024,,,,,,\n" + CLEAN,
    "comments.csv": "# one, two, three, four, five, six, seven\n" + CLEAN + "# end\n",
    "sep.csv": "sep=:\n" + format_csv(TABLE, ":"),
    "blank rows.csv": CLEAN.replace("\n", "\n,,,,,,\n\n"),
    "trailing commas.csv": CLEAN.replace("5\n", "5,,\n"),
    "old mac.csv": CLEAN.replace("\n", "\r"),
    "aligned.txt": "".join("".join(f"{field:>8}" for field in row) + " \n" for row in FILLED),
    "spaces.csv": format_csv(map_fields(lambda field: f" {field or '?'} ", slice(None))),
    "quoted after spaces.csv": CLEAN.replace(",clay", ', "clay"'),
    "capitals.csv": format_csv(map_fields(str.upper, slice(0, 1))),
    "some capitals.csv": format_csv(map_fields(str.title, slice(3, 9))),
    "reordered.csv": format_csv([row[::-1] for row in TABLE]),
    "write.table.txt": format_csv([TABLE[0], *([f"r{row[0]}", *row] for row in FILLED[1:])], " "),
    "compressed.csv.gz": gzip.compress(CLEAN.encode()),
    "table.parquet": pd.read_csv(io.StringIO(CLEAN)).set_index("id").to_parquet(),
    "book.xlsx": save_workbook(
        [["Plants"], [], *([None, *(float(c) if c[-1:].isdigit() else c or None for c in r)] for r in TABLE)]
    ),
    "weka.arff": format_arff(FILLED),
} | {
    f"marker {index}.csv": format_csv(map_fields(lambda field, marker=marker: field or marker))
    for index, marker in enumerate(["NA", "None", ".", "-999", "#SPILL!", "#NULL!", "#NV", "#GETTING_DATA"])
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_is_the_same_data(tmp_path, name):
    clean = load_content(tmp_path, CLEAN)
    assert clean.inputs[0].values.tolist() == [float(row[1]) for row in TABLE[1:]]
    assert load_content(tmp_path, SAVED[name], name).digest == clean.digest


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("tall,1,1,a", "'tall' in column 'x'"),
        ("1,1", "this row has 2 fields"),
        ("1,1,1,a,b", "this row has 5 fields"),
        ('1,1,1,"a\n1', "a quoted field must end"),
        ('"1.5"2,1,1,a', "a quoted field must end"),
    ],
)
@pytest.mark.parametrize("row_count", [30, 3_000])
def test_an_error_has_its_line_at_any_size(tmp_path, monkeypatch, row_count, row, message):
    monkeypatch.setattr(csv_parser, "BLOCK_BYTES_PER_COLUMN", 1)
    monkeypatch.setattr(csv_parser, "MIN_BLOCK_BYTES", 4_000)
    text = "Title\n\n" + format_columns(row_count=row_count, x=["1.5", "", "2.25"], c=["p\nq", "r"])
    np.testing.assert_array_equal(
        get_input(load_content(tmp_path, text), "x").values[-3:], [1.5, np.nan, 2.25]
    )
    with pytest.raises(InputError, match=f"data.csv:{text.count('\n') + 2}: {message}"):
        load_content(tmp_path, f"{text}\n{row}\n")


@given(st.lists(st.lists(st.text('a1 ,;"\né', max_size=4), min_size=2, max_size=4), min_size=1, max_size=6))
def test_the_parser_inverts_the_standard_csv_writer(rows):
    content = format_csv(rows).encode()
    csv_parser.check_quotes("data.csv", content, ",")
    assert [row for _, row in csv_parser.parse_grid(content, ",")] == rows


@given(st.text("019.,+-eE ", min_size=1, max_size=6), st.sampled_from(".,"))
@settings(max_examples=300)
def test_bulk_parsing_agrees_with_the_number_grammar(text, mark):
    values = parse_floats(build_strings([text]), mark)
    if values is not None and not np.isnan(values[0]):
        assert values[0] == parse_number_candidates(text)[mark]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks workers")
def test_reading_a_file_starts_no_thread_and_does_not_import_pandas(tmp_path):
    (tmp_path / "d.csv").write_text(CLEAN, encoding="utf-8")
    code = (
        "import os, sys, pathlib; from nnexp.data import loading, spec;"
        "tasks = os.listdir('/proc/self/task');"
        "loading.load_file(spec.DataSpec(path='d.csv', target=['kind']), pathlib.Path(sys.argv[1]));"
        "print('pandas' in sys.modules, os.listdir('/proc/self/task') == tasks)"
    )
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True) == "False True\n"


@pytest.mark.parametrize("name", ["long.csv.gz", "wide.csv.gz", "sparse.arff"])
def test_a_small_file_that_expands_past_the_limits_is_refused_early(tmp_path, name):
    if name == "sparse.arff":
        content = "".join(f"@attribute a{i} real\n" for i in range(10_001)) + "@data\n" + "{}\n" * 20_000
    else:  # the damaged end is never reached
        row = b"1," * (1 if name == "long.csv.gz" else 999) + b"1\n"
        content = gzip.compress(row * (4_000_000 // len(row))) * 150 + b"damaged"
    with pytest.raises(InputError, match="past the limit of 20,000,000 rows or 200,000,000 values"):
        load_content(tmp_path, content, name)


@pytest.mark.parametrize("separator", [",", " "])
def test_a_file_without_a_header_keeps_its_first_row(tmp_path, separator):
    dataset = load_content(tmp_path, format_csv(FILLED[1:], separator), target=[6])
    assert (len(dataset.split_assignments), dataset.targets[0].levels) == (60, ["fern", "moss", "möhre"])
    assert dataset.inferences.dropped_columns == {"column1": "row index"}


@pytest.mark.parametrize("header", [None, False])
@pytest.mark.parametrize("first_row", ["9,,,,hi", ",,,,hi"])
def test_a_sparse_first_row_is_no_title(tmp_path, first_row, header):
    rows = [[*row, row[0] + 1, ["hi", "lo"][index % 2]] for index, row in enumerate(VALUES.tolist())]
    dataset = load_content(tmp_path, f"{first_row}\n{format_csv(rows)}", target=[5], header=header)
    assert len(dataset.split_assignments) == 41


@pytest.mark.parametrize(
    ("header", "labels"),
    [
        ("0,1,2", None),
        ("2021,2022,2023", None),
        ("400,410,425,kind", "NW"),
        ("age,2022,2023", None),
        ("0,1,2,3", "01"),
        ("01.02.2024,01.03.2024,y", None),
        ("# a,b,c", None),
        ("# a b c", None),
    ],
)
def test_a_header_is_never_a_row(tmp_path, header, labels):
    rows = [row + ([labels[index % 2]] if labels else []) for index, row in enumerate(VALUES.tolist())]
    dataset = load_content(tmp_path, f"{header}\n{format_csv(rows)}", target=[3])
    assert (len(dataset.split_assignments), dataset.positions) == (40, None)


def test_numpy_savetxt_names_its_columns_in_a_comment(tmp_path):
    np.savetxt(text := io.StringIO(), VALUES, header="Measured in May\na b y", footer="end")
    dataset = load_content(tmp_path, text.getvalue(), target=["y"])
    assert {c.name: c.values.tolist() for c in dataset.inputs + dataset.targets} == dict(
        zip("aby", VALUES.T.tolist(), strict=True)
    )


def test_a_header_of_text_may_share_a_name_with_a_level(tmp_path):
    text = format_columns(y="yn", b="pqr", kind="aab", z=None)
    assert len(load_content(tmp_path, text, target=[3]).split_assignments) == 60


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace(TABLE[9][1], "tall", 1), r"data.csv:\d+: 'tall' in column 'height' is not a number"),
        (format_csv([*TABLE[:5], TABLE[5][:3], *TABLE[6:]]), "data.csv:6: this row has 3 fields"),
        (CLEAN.replace("kind", "kinds"), "Did you mean 'kinds'"),
        (CLEAN.replace("noise", "height"), "2 columns are called 'height'"),
        (CLEAN + CLEAN, "data.csv:62: this row repeats the header"),
        (CLEAN + "Total,1,1,,1,,1\n", "data.csv:62: 'Total' marks a row of totals"),
        ("a\tkind\ndiscrete\tdiscrete\n\tclass\np\tq\nr\ts\n", "data.csv:2: this row continues the header"),
        ("a,kind\nColour,Type\n" + "p,q\nr,s\n" * 20, "data.csv:2: this row continues the header"),
        ("a,b,kind\n-,-,label\n" + "1,2,p\n2,1,q\n" * 20, "data.csv:2: this row continues the header"),
        (
            "0.1,0.5,1,10\n" + "0.3,0.2,0.9,0.1\n0.2,0.7,0.4,0.8\n" * 5,
            "data.csv:1: .*--header or --no-header",
        ),
        ("0,1,2\n" + "0,2,1\n1,1,2\n2,0,0\n" * 5, "data.csv:1: .*--header or --no-header"),
        (format_csv(TABLE[:1]), "no rows of data"),
        ("", "empty"),
    ],
)
def test_an_unclear_file_names_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        load_content(tmp_path, content)


@pytest.mark.parametrize("name", ["a.csv.gz", "a.parquet", "a.xlsx"])
def test_a_damaged_binary_file_is_refused(tmp_path, name):
    with pytest.raises(InputError, match=name):
        load_content(tmp_path, gzip.compress(CLEAN.encode())[:200], name)


def test_proben1_declares_its_split(tmp_path):
    header = "bool_in=0\nreal_in=1\nbool_out=2\nreal_out=0\n"
    header += "training_examples=4\nvalidation_examples=2\ntest_examples=2\n"
    rows = "".join(f"0.{index} {index % 2} {1 - index % 2}\n" for index in range(8))
    dataset = load_content(tmp_path, header + rows, "a.dt", target=[])
    assert [rows.tolist() for rows in dataset.get_row_indices(0, 0.2)] == [[0, 1, 2, 3], [4, 5], [6, 7]]
    assert (dataset.info.output_count, dataset.info.row_count) == (1, 6)


def test_a_workbook_skips_hidden_sheets_and_fills_merged_cells(tmp_path):
    def edit(book):
        hidden = book.create_sheet("old", 0)
        for _ in range(200):
            hidden.append([1, 2, 3])
        hidden.sheet_state = "hidden"
        book.active = 1
        for fields in ("A1:D1", "A3:A5", "A6:A8", "B3:C3"):
            book["Sheet"].merge_cells(fields)

    rows = [
        ["Title"],
        ["site", "a", "b", "kind"],
        *(["ns"[n > 2], n + 0.5, 9 - n, "ab"[n % 2]] for n in range(6)),
    ]
    dataset = load_content(tmp_path, save_workbook(rows, edit), "d.xlsx")
    assert get_input(dataset, "site").values.tolist() == [0, 0, 0, 1, 1, 1]
    assert get_input(dataset, "b").values.tolist() == [0.5, 8, 7, 6, 5, 4]


def test_merged_cells_of_an_ods_file_are_filled(tmp_path):
    def format_cell(text):
        if not text:
            return "<table:covered-table-cell/>"
        span = ' table:number-rows-spanned="2"' * (text in "ns")
        return (
            f'<table:table-cell office:value-type="string"{span}><text:p>{text}</text:p></table:table-cell>'
        )

    rows = [["site", "kind"], ["n", "a"], ["", "b"], ["s", "a"], ["", "b"]]
    namespaces = " ".join(f'xmlns:{name}="urn:{name}"' for name in ("office", "table", "text"))
    body = "".join(f"<table:table-row>{''.join(map(format_cell, row))}</table:table-row>" for row in rows)
    with ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml", f'<d {namespaces}><table:table table:name="S">{body}</table:table></d>'
        )
    assert load_content(tmp_path, content.getvalue(), "d.ods").inputs[0].values.tolist() == [0, 0, 1, 1]


def test_formulas_without_values_are_named_unless_ignored(tmp_path):
    rows = [["a", "kind", "c"], *([n + 0.5, "ab"[n % 2], "=A2*2" if n > 5 else n] for n in range(9))]
    with pytest.raises(InputError, match=r"d.xlsx:8: column 'c' holds formulas without stored values"):
        load_content(tmp_path, save_workbook(rows), "d.xlsx")
    assert len(load_content(tmp_path, save_workbook(rows), "d.xlsx", ignore=["c"]).inputs) == 1


ARFF = """@RELATION 'a b' % comment
@attribute\tn\tINTEGER [0,10]
@attribute 'the day' date "dd MMM yyyy 'at' HH"
@attribute c{Low,low,'5%','it\\'s',NA,'?'}
@attribute kind {-,+}
@data
0.75, '02 Jan 1970 at 12', Low, -,
% between rows
-999\t"03 Jan 1970 at 00"\tlow\t+ % trailing
?,?,'5%',-,{1}
2,?,'it\\'s',+
3,?,NA,+
4,?,'?',+
5,?,?,+
{1 ?, 3 +}
"""


def test_arff_is_read_as_weka_specifies(tmp_path):
    dataset = load_content(tmp_path, ARFF, "d.arff", keep=["the day"])
    levels, numbers, days = dataset.inputs
    np.testing.assert_array_equal(numbers.values, [0.75, -999, np.nan, 2, 3, 4, 5, 0])
    assert days.values[:2].tolist() == [1.5, 2]
    fields = [levels.levels[index] if index >= 0 else None for index in levels.values]
    assert fields == ["Low", "low", "5%", "it's", "NA", "?", None, "Low"]
    assert dataset.targets[0].levels == ["+", "-"]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("5%,?,Low,+", "1 value for 4 attributes"),
        ("1,?,LOW,+", "'LOW' is not a level of attribute 'c'"),
        ("NA,?,Low,+", "'NA' in attribute 'n' is not a number"),
        ("1,?,Low,+,{2}", "row weights are not supported"),
        ("1,?,'Low,+", "quotation mark"),
        ("{9 1}", "attribute index"),
    ],
)
def test_an_invalid_arff_row_is_refused_with_its_line(tmp_path, row, message):
    with pytest.raises(InputError, match=f"d.arff:16: .*{message}"):
        load_content(tmp_path, ARFF + row, "d.arff")


def test_a_first_row_with_a_recurring_code_is_data(tmp_path):
    text = "".join(f"{['3+', '0', '1', '2'][row % 4]},{row / 7:.2f},{row % 2}\n" for row in range(40))
    dataset = load_content(tmp_path, text, target=[3])
    assert len(dataset.split_assignments) == 40 and dataset.inputs[0].levels == ["0", "1", "2", "3+"]


@pytest.mark.parametrize("footer", ["", "# the end\n"])
def test_only_a_footer_is_removed_from_rows_that_start_with_a_number_sign(tmp_path, footer):
    text = "lane,z,kind\n" + "".join(f"# {row % 3},{row / 7:.2f},{row % 2}\n" for row in range(40)) + footer
    assert len(load_content(tmp_path, text).split_assignments) == 40
