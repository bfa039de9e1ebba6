"""Invalid configs and options, and the equivalent spellings of valid ones."""

from fractions import Fraction

import pandas as pd
import pytest
from conftest import format_csv, make_plant_table, read_cells, read_experiment
from hypothesis import given
from hypothesis import strategies as st

import nnexp
from nnexp import InputError
from nnexp.config.experiments import read_experiments
from nnexp.config.sweeps import expand_override, parse_overrides
from nnexp.config.yaml_parser import parse_yaml
from nnexp.errors import ErrorCollector
from nnexp.plugins import registry

VALID_CONFIG = "dataset: xor\nseeds: 3\nmethods:\n  - method: bp\n"
ALIASES = "a0: &a0 [1, 1, 1, 1, 1, 1, 1, 1, 1]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(9)
)

INVALID_CONFIGS = {
    "mistyped key": (
        VALID_CONFIG + "    momentun: 0.5",
        "c.yaml:5: unknown setting 'momentun' for bp. Did you mean 'momentum'?",
    ),
    "mistyped method": (
        VALID_CONFIG + "  - slop_bp",
        "c.yaml:5: unknown method 'slop_bp'. Did you mean 'slope_bp'?",
    ),
    "mistyped choice": (
        VALID_CONFIG + "activation: tan",
        "c.yaml:5: activation of bp is 'tan'. Did you mean 'tanh'?",
    ),
    "mistyped data": (
        VALID_CONFIG.replace("xor", "monks3"),
        "c.yaml:1: dataset: unknown data set 'monks3'. Did you mean 'monk3'?",
    ),
    "twice": (VALID_CONFIG + "Seeds: 4", "c.yaml:5: 'Seeds' is given twice (first at c.yaml:2)"),
    "true": (
        VALID_CONFIG + "learning_rate: true",
        "c.yaml:5: learning_rate is true. Give a number that is at least 0.",
    ),
    "nan": (VALID_CONFIG + "learning_rate: .nan", "c.yaml:5: learning_rate is .nan. Give a number"),
    "NaN": (VALID_CONFIG + "learning_rate: NaN", "c.yaml:5: learning_rate is 'NaN'. Give a number"),
    "negative": (VALID_CONFIG + "learning_rate:\n- 1\n- -0.1", "c.yaml:7: learning_rate is -0.1"),
    "momentum": (
        VALID_CONFIG + "momentum: 1",
        "c.yaml:5: momentum is 1. Give a number that is at least 0 and below 1.",
    ),
    "empty list": (VALID_CONFIG + "momentum: []", "c.yaml:5: momentum is an empty list"),
    "no methods": ("dataset: xor\nmethods: []", "c.yaml:2: methods is empty"),
    "empty file": ("# nothing\n", "c.yaml:1: the config is empty"),
    "tab": ("dataset: xor\nmethods:\n\t- bp", "c.yaml:3: YAML does not allow a tab here"),
    "quoted number": (
        VALID_CONFIG + "momentum: '0.5'",
        "c.yaml:5: momentum is '0.5', which its quotation marks",
    ),
    "no-break space": ("dataset:\xa0xor\nmethods: [bp]", "c.yaml:1: this line has a no-break space"),
    "no-break indent": (VALID_CONFIG + "\xa0\xa0momentum: 0.1", "c.yaml:5: this line has a no-break space"),
    "bracket": (VALID_CONFIG + "hidden: [2\nseeds: 3", "c.yaml:6: not valid YAML"),
    "name outside the results": (VALID_CONFIG + "name: ../x", "c.yaml:5: name is '../x'"),
    "setting of no method": (
        VALID_CONFIG + "hidden_slope: 1",
        "c.yaml:5: no listed method has the setting 'hidden_slope'",
    ),
    "swept seeds": (VALID_CONFIG.replace("3", "[1, 2]"), "c.yaml:2: seeds is [1, 2]"),
    "backward range": (
        VALID_CONFIG + "momentum: {from: 0.9, to: 0.1, step: 0.1}",
        "c.yaml:5: momentum: steps of 0.1 never lead",
    ),
    "distribution without trials": (
        VALID_CONFIG + "momentum: {uniform: [0, 0.9]}",
        "c.yaml:5: momentum is a distribution. Add 'trials: N'",
    ),
    "distribution out of bounds": (
        VALID_CONFIG + "trials: 2\nmomentum: {uniform: [0, 1]}",
        "c.yaml:6: momentum is 1.",
    ),
    "logarithm of zero": (
        VALID_CONFIG + "learning_rate: log:0:1:3",
        "c.yaml:5: learning_rate has a logarithmic scale",
    ),
    "unknown distribution": (VALID_CONFIG + "momentum: {normal: [0, 1]}", "A distribution is {uniform:"),
    "seeds for one data set": (
        "dataset: {name: xor, settings: {seeds: 5}}\nmethods: [bp]",
        "c.yaml:1: 'seeds' is the same for all data sets. It belongs at the top level.",
    ),
    "no trials": (VALID_CONFIG + "trials: 0", "c.yaml:5: trials is 0."),
    "data set setting": (
        "dataset: {name: xor, settings: {hiden: 2}}\nmethods: [bp]",
        "c.yaml:1: unknown setting 'hiden'. Did you mean 'hidden'?",
    ),
    "published sd alone": (
        VALID_CONFIG + "    published: {epochs_sd: 3}",
        "c.yaml:5: published epochs_sd is 3.",
    ),
    "published share": (VALID_CONFIG + "    published: {solved: 101}", "Give a percentage from 0 to 100."),
    "published sweep": (
        VALID_CONFIG + "    momentum: [0, 0.5]\n    published: {epochs: 3}",
        "c.yaml:4: published figures belong to one cell",
    ),
    "wrong weights": (
        VALID_CONFIG + "hidden: 2\ninitial_weights: [[[1, 2]]]",
        "c.yaml:6: initial_weights of bp on xor: this network needs layers of 2 × 3, then 1 × 3",
    ),
    "code": (VALID_CONFIG + "label: !!python/object/apply:os.getcwd []", "c.yaml:5: a config has no tags"),
    "missing data": (
        "dataset: {path: gone.csv, target: y}\nmethods: [bp]",
        "c.yaml:1: dataset: cannot read gone.csv",
    ),
    "parity40": (VALID_CONFIG.replace("xor", "parity40"), "parity2 to parity16"),
    "wide": (VALID_CONFIG + "hidden: [10000, 10000]", "limit of 1,000,000"),
    "fisher": (
        "dataset: monk3\nhidden: 200\nmethods: [ngarp]",
        "the limit is 2,000. Use a smaller network or fewer inputs, or raise max_weights",
    ),
    "runs": (VALID_CONFIG.replace("3", "1e7") + "momentum: [0, 0.5]", "20,000,000 runs are past the limit"),
    "long range": (VALID_CONFIG + "momentum: 0:0.9:1e-12", "limit of 100,000 cells"),
    "cells": (VALID_CONFIG + "momentum: 0:0.9:0.001\nlearning_rate: 0:1:0.001", "901,901 cells"),
    "aliases": (VALID_CONFIG + ALIASES, "limit of 200,000 values"),
    "deep": (VALID_CONFIG + "hidden: " + "[" * 5000, "limit of 20 levels"),
    "large": (VALID_CONFIG + "#" * 300_000, "limit of 256 KiB"),
}


@pytest.mark.parametrize("case", INVALID_CONFIGS)
def test_an_invalid_config_is_rejected_before_any_training(tmp_path, monkeypatch, case):
    config, message = INVALID_CONFIGS[case]
    monkeypatch.chdir(tmp_path)
    (tmp_path / "c.yaml").write_text(config, encoding="utf-8")
    with pytest.raises(InputError) as raised:
        nnexp.run("c.yaml")
    assert message in str(raised.value)
    assert [path.name for path in tmp_path.iterdir()] == ["c.yaml"]


def test_all_errors_are_reported_at_once(cli):
    cli.write("a.yaml", "dataset: xorr\nseeds: 0\nmomentum: 2\nmethods:\n- method: bp\n  lr: 1\n- adma\n")
    lines = cli.run_expecting_input_error(
        "run", "a.yaml", "gone.yaml", "--lr", "-1", "--jobs", "0", "--shard", "0/2", "--set", "x"
    ).splitlines()
    locations = {
        "a.yaml:1",
        "a.yaml:2",
        "a.yaml:3",
        "a.yaml:6",
        "a.yaml:7",
        "gone.yaml",
        "--lr -1",
        "--jobs 0",
        "--shard 0/2",
        "--set x",
    }
    assert sorted(line.split(": ")[0] for line in lines) == sorted(locations)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            ["--set", "momentun=0.5"],
            "--set momentun=0.5: unknown setting 'momentun'. Did you mean 'momentum'?",
        ),
        (["--momentum", "0.5:1:0.25"], "momentum is 1."),
        (["--lr", "0.001:1:10"], "the step 10 is larger than the range from 0.001 to 1"),
        (["--lr", "0.1:0.5"], "learning_rate is '0.1:0.5'"),
        (["--lr", "1", "--lr", "2"], "also set by --lr 1"),
        (["--set", "name=/tmp/x"], "must be a directory inside the results directory"),
    ],
)
def test_an_invalid_option_is_named(cli, options, message):
    assert message in cli.run_expecting_input_error("run", "xor", *options)


@pytest.mark.parametrize(
    "content",
    [
        VALID_CONFIG + "learning_rate: 1e-3\nmax_epochs: 1e1",
        ("\ufeff" + VALID_CONFIG + "max_epochs: 010\nlearning_rate: .001\n").replace("\n", "\r\n"),
        (VALID_CONFIG + "    Learning-Rate: 0.0010\n    MAX_EPOCHS: 10.0\n    label: Grün")
        .replace("bp", "BP")
        .encode("utf-16"),
        "dataset: XOR\nmethods:\n- &a {method: bp, learning_rate: 0.001, max_epochs: 10}\n"
        "- {<<: *a, activation: Logistic}",
    ],
)
def test_spelling_does_not_change_a_cell(tmp_path, content):
    (expected,) = read_cells(tmp_path, VALID_CONFIG, "learning_rate=1e-3", "max_epochs=10")
    assert (expected.settings["learning_rate"], expected.settings["max_epochs"]) == (0.001, 10)
    assert [cell.id for cell in read_cells(tmp_path, content)] == [expected.id]


@pytest.mark.parametrize(
    ("written", "assignment", "layers"),
    [
        ("[2, 4]", "hidden=[2,4]", [[2, 4]]),
        ("[[2], [4]]", "hidden=2,4", [[2], [4]]),
        ("{from: 2, to: 6, step: 2}", "hidden=2:6:2", [[2], [4], [6]]),
        ("[3, [2, 2], []]", "hidden=3,[2,2],[]", [[3], [2, 2], []]),
    ],
)
def test_layers_and_sweeps_of_layers(tmp_path, written, assignment, layers):
    for cells in (
        read_cells(tmp_path, f"{VALID_CONFIG}hidden: {written}"),
        read_cells(tmp_path, VALID_CONFIG, assignment),
    ):
        assert [cell.settings["hidden"] for cell in cells] == layers


def test_an_override_removes_label_and_figures_only_where_it_changes_a_cell(tmp_path):
    config = "dataset: xor\nmethods:\n" + "".join(
        f"- {{method: bp, momentum: {m}, label: m{m}, published: {{epochs: 9}}}}\n" for m in (0.1, 0.2)
    )
    actual = [
        (c.settings["momentum"], c.label, c.published)
        for c in read_cells(tmp_path, config, "momentum=0.2,0.3")
    ]
    assert actual == [(0.2, "m0.2", {"epochs": 9}), (0.3, None, {})]
    assert [c.label for c in read_cells(tmp_path, config, "max_epochs=5000,10")] == [
        "m0.1",
        None,
        "m0.2",
        None,
    ]
    assert [c.published for c in read_cells(tmp_path, config, "dataset=parity3")] == [{}, {}]


@given(st.integers(0, 999), st.integers(1, 99), st.integers(0, 30))
def test_a_range_gives_the_numbers_that_one_would_type(first, step, count):
    text = f"{first / 1000}:{(first + step * count) / 1000}:{step / 1000}"
    override = parse_overrides([("--lr", f"lr={text}")], ErrorCollector())["lr"]
    expected = [float(Fraction(first + step * index, 1000)) for index in range(count + 1)]
    assert [
        node.value
        for node in expand_override("lr", override, registry.BUILT_IN["bp"].model_fields["learning_rate"])
    ] == expected


config_values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-2, 9)
    | st.floats()
    | st.sampled_from(["", "xor", "bp", "1:3:1", "tanh"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(["method", "from", "path", "epochs", "label", "published", "hidden"]),
            inner,
            max_size=3,
        )
    ),
    max_leaves=6,
)


@given(
    st.dictionaries(
        st.sampled_from(
            [
                "name",
                "dataset",
                "seeds",
                "methods",
                "hidden",
                "loss",
                "learning_rate",
                "initial_weights",
                "regularization",
            ]
        ),
        config_values,
        max_size=3,
    )
)
def test_any_values_give_cells_or_an_input_error(changes):
    try:
        config = {"dataset": "xor", "methods": ["slope_bp", "ngarp"]} | changes
        assert read_experiments([config], {}, registry.load_registry(), ErrorCollector())[0].cells
    except InputError as error:
        assert str(error).startswith("config: ")


def test_scalars_follow_yaml_1_2():
    assert parse_yaml("[no, 010, 1e-3, 10:50:10, '1', ~]", "x", ErrorCollector()).to_python() == [
        "no",
        10,
        0.001,
        "10:50:10",
        "1",
        None,
    ]


@pytest.mark.parametrize(
    ("assignment", "expected"),
    [
        ("learning_rate=log:0.001:1:7", [0.001, 0.00316, 0.01, 0.0316, 0.1, 0.316, 1]),
        ("learning_rate={from: 10, to: 0.1, count: 3, log: true}", [10, 1, 0.1]),
        ("momentum={from: 0, to: 0.9, count: 4}", [0, 0.3, 0.6, 0.9]),
        ("hidden=log:1:4:6", [[1], [2], [3], [4]]),
    ],
)
def test_a_grid_has_readable_values(tmp_path, assignment, expected):
    key = assignment.partition("=")[0]
    assert [cell.settings[key] for cell in read_cells(tmp_path, VALID_CONFIG, assignment)] == expected


def test_settings_of_a_data_set_rank_between_the_top_level_and_the_entry(tmp_path):
    config = (
        "dataset: [xor, {name: sine, settings: {hidden: [4, 4], momentum: 0.2}}]\nhidden: 2\nmomentum: 0.1\n"
        "methods: [bp, {method: slope_bp, momentum: 0.3}]"
    )

    def read_settings(*assignments):
        return [
            (c.settings["hidden"], c.settings["momentum"]) for c in read_cells(tmp_path, config, *assignments)
        ]

    assert read_settings() == [([2], 0.1), ([2], 0.3), ([4, 4], 0.2), ([4, 4], 0.3)]
    assert read_settings("hidden=3") == [([3], 0.1), ([3], 0.3), ([3], 0.2), ([3], 0.3)]
    assert read_settings("dataset=sine", "methods=slope_bp") == [([4, 4], 0.3)]


def test_a_second_label_on_one_cell_gets_a_warning(tmp_path):
    config = (
        "dataset: xor\nmethods: [{method: linear, label: A}, {method: linear, label: B, max_weights: 99}]"
    )
    experiment = read_experiment(tmp_path, config)
    assert [cell.label for cell in experiment.cells] == ["A"]
    assert "'B' and 'A' are the same cell" in experiment.warnings[0]


def test_published_takes_an_sd_a_solved_percent_and_a_source(tmp_path):
    config = VALID_CONFIG + "    published: {epochs: 30, epochs_sd: 4, solved: 95, source: 1988}"
    assert read_cells(tmp_path, config)[0].published == {
        "epochs": 30,
        "epochs_sd": 4,
        "solved": 95,
        "source": "1988",
    }


def test_a_data_frame_gives_the_runs_of_its_file(tmp_path):
    (path := tmp_path / "plants.csv").write_text(format_csv(make_plant_table()), encoding="utf-8")
    frame, config = pd.read_csv(path), {"seeds": 1, "methods": ["linear"]}
    expected = nnexp.run(config, dataset={"path": path, "target": "mass"}, out=tmp_path / "file").test_rmse[0]
    for runs in (
        nnexp.run(config | {"dataset": {"data": frame, "target": "mass"}}, out=tmp_path / "mapping"),
        nnexp.run(config, dataset=frame, target="mass", out=tmp_path / "keyword"),
    ):
        assert runs.test_rmse[0] == pytest.approx(expected)
    with pytest.raises(InputError, match="DataFrame has no column 'mas'"):
        nnexp.run(config, dataset=frame, target="mas", out=tmp_path)


@pytest.mark.parametrize(("name", "expected"), [("परीक्षण", "परीक्षण"), ("cafe\u0301", "caf\u00e9")])
def test_a_name_may_have_combining_marks(tmp_path, name, expected):
    assert read_experiment(tmp_path, f"name: {name}\ndataset: xor\nmethods: [bp]").name == expected


@pytest.mark.parametrize("name", ["con", "NUL", "com1", "aux.txt"])
def test_a_name_that_windows_reserves_is_refused(tmp_path, name):
    with pytest.raises(InputError, match="Windows reserves"):
        read_experiment(tmp_path, f"name: {name}\ndataset: xor\nmethods: [bp]")
