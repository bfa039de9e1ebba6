"""The bundled configs against figures from independent NumPy prototypes, and the PDP handbook's run."""

import numpy as np
import pytest

import nnexp

PDP = {
    "dataset": "xor",
    "seeds": 1,
    "hidden": [2],
    "initial_weights": [
        [[0.432171, 0.448781, -0.27659], [-0.038413, 0.036489, -0.40250]],
        [[0.272080, 0.081714, 0.27930]],
    ],
    "learning_rate": 0.5,
    "momentum": 0.9,
    "error_measure": "sse",
    "target_error": 0.04,
    "methods": [{"method": "bp", "max_epochs": [0, 210, 1000]}, "slope_bp"],
}


def group_by_cell(runs):
    return [cell for _, cell in runs.groupby("cell", sort=False)]


def compute_median_epochs(cell):
    return np.median(np.where(cell.status == "converged", cell.epochs, np.inf))


def compute_solved_percent(cell):
    return 100 * (cell.status == "converged").mean()


def test_the_pdp_handbook_run(tmp_path):
    runs = nnexp.run(PDP, out=tmp_path)
    assert list(runs.epochs) == [0, 210, 288, 179]
    assert list(runs.status) == ["max_epochs", "max_epochs", "converged", "converged"]
    assert list(runs.error) == pytest.approx([1.050652, 0.896726, 0.039764, 0.033898], abs=1e-6)


def test_the_ten_wide_encoder(tmp_path):
    config = {
        "dataset": "encoder10",
        "hidden": 5,
        "init_range": 1,
        "error_measure": "max_abs",
        "target_error": 0.4,
    }
    runs = nnexp.run(config | {"methods": ["bp"]}, learning_rate=1.7, momentum=0, seeds=100, out=tmp_path)
    assert compute_solved_percent(runs) == 100
    assert runs.epochs.mean() == pytest.approx(124, abs=3 * 33 / 10)


def test_xor(tmp_path):
    cells = group_by_cell(nnexp.run("xor", seeds=4000, out=tmp_path))
    assert list(map(compute_median_epochs, cells)) == pytest.approx([625, 173, 404, 513, 314], rel=0.07)
    assert list(map(compute_solved_percent, cells)) == pytest.approx([97, 96, 98, 98, 98], abs=1.5)


def test_xor_controls(tmp_path):
    runs = nnexp.run("xor-controls", seeds=4000, out=tmp_path)
    unit_slope_cells = group_by_cell(runs[runs.hidden_slope == 1])
    assert list(map(compute_median_epochs, unit_slope_cells)) == pytest.approx([246, 646, 829, 493], rel=0.07)
    assert compute_median_epochs(runs[(runs.method == "bp") & (runs.learning_rate == 0.92)]) == pytest.approx(
        549, rel=0.07
    )


def test_parity_encoder_and_saturation(tmp_path):
    assert list(
        map(compute_solved_percent, group_by_cell(nnexp.run("parity", out=tmp_path)))
    ) == pytest.approx([2.7, 0.3, 0.4, 0.5], abs=1)
    assert list(
        map(compute_solved_percent, group_by_cell(nnexp.run("saturation", out=tmp_path)))
    ) == pytest.approx([56, 54], abs=5)
    encoder = group_by_cell(nnexp.run("encoder", out=tmp_path))
    assert encoder[0].error.median() == pytest.approx(0.136, abs=0.002)
    expected = [np.inf, 1535, 1935, 1660, 1343, 1194, 82, 71]
    assert list(map(compute_median_epochs, encoder[:8])) == pytest.approx(expected, rel=0.05)


def assert_means_close(cell, weights, train, test):
    """Within three standard errors of a difference of two means of 20 runs, and rounding."""
    for column, expected in (("weights", weights), ("train_accuracy", train), ("test_accuracy", test)):
        assert cell[column].mean() == pytest.approx(
            expected, abs=0.5 + 3 * cell[column].std() * np.sqrt(2 / 20)
        )


def test_monk3(tmp_path):
    expected = [(37.6, 99.8, 92.8), (29.8, 100, 92.1), (19.0, 98.4, 92.0), (5.2, 93.4, 97.2)]
    for cell, figures in zip(group_by_cell(nnexp.run("monk3", out=tmp_path)), expected, strict=True):
        assert_means_close(cell, *figures)


def test_glass(tmp_path):
    config = {
        "dataset": "glass_s",
        "seeds": 20,
        "hidden": 6,
        "bic_exponent": 0.6,
        "methods": ["ssearp", "ngarp"],
    }
    ssearp, ngarp = group_by_cell(nnexp.run(config, out=tmp_path))
    assert_means_close(ssearp, 52.7, 83.6, 69.5)
    assert_means_close(ngarp, 39.5, 89.3, 69.6)


def test_ngarp_with_bic_finds_small_exact_networks_for_monk1_and_monk2(tmp_path):
    runs = nnexp.run(
        {"dataset": ["monk1", "monk2"], "seeds": 20, "selection": "bic", "methods": ["ngarp"]}, out=tmp_path
    )
    medians = runs.groupby("dataset")[["weights", "test_accuracy"]].median()
    assert list(medians.test_accuracy) == [100, 100]
    assert (medians.weights <= [14, 15]).all()
