"""emlearn's best integer tree or forest within a flash budget, chosen by cross-validation.

The code is its `inline` kind, since `loadable` counts votes in floating point. Each input is replaced by its
quantile, which suits a Cortex-M0's 8-bit immediates. Neither that nor one-hot encoding counts as flash.
"""

from typing import Any

import numpy as np
from cortex_m0 import Program, link_program
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import StratifiedKFold
from sklearn.tree import DecisionTreeClassifier

with np.errstate():  # importing emlearn makes every floating-point warning an error
    import emlearn

TREE_COUNTS = (1, 3, 5, 9)
LEAF_FRACTIONS = (1, 0.5, 0.25, 0.1)  # of the most leaves that fit
SIZING_STEP_COUNT, BYTES_PER_LEAF = 4, 8


def bin_inputs(training_inputs: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """Return `inputs` (row_count, input_count) as even numbers below 255, so that thresholds are integers."""
    edges = np.quantile(training_inputs, np.linspace(0, 1, 128), axis=0).T
    bins = [
        np.searchsorted(np.unique(each)[:-1], values) for each, values in zip(edges, inputs.T, strict=True)
    ]
    return 2 * np.column_stack(bins).astype(np.int16)


def fit_within_flash(inputs: np.ndarray, labels: np.ndarray, budget: int) -> tuple[Program, str]:
    """Return the linked program, and a description of its model."""
    folds = list(StratifiedKFold(3, shuffle=True, random_state=0).split(inputs, labels))
    candidates = [
        _build_model(tree_count, max(2, int(fraction * leaf_count)))
        for tree_count in TREE_COUNTS
        if (leaf_count := _find_max_leaf_count(inputs, labels, tree_count, budget))
        for fraction in LEAF_FRACTIONS
    ]

    def count_errors(model: Any) -> int:
        return sum(
            (_vote(clone(model).fit(inputs[train], labels[train]), inputs[test]) != labels[test]).sum()
            for train, test in folds
        )

    for model in sorted(candidates, key=count_errors):
        if (program := _link_model(model.fit(inputs, labels))).flash_bytes <= budget:
            return program, f"{getattr(model, 'n_estimators', 1)} × {model.max_leaf_nodes} leaves"
    raise ValueError(f"no tree fits in {budget} bytes")


def _build_model(tree_count: int, leaf_count: int) -> Any:
    if tree_count == 1:
        return DecisionTreeClassifier(max_leaf_nodes=leaf_count, random_state=0)
    return RandomForestClassifier(tree_count, max_leaf_nodes=leaf_count, max_features=0.5, random_state=0)


def _find_max_leaf_count(inputs: np.ndarray, labels: np.ndarray, tree_count: int, budget: int) -> int:
    """Return the most leaves for each tree that were found to link within `budget`, or 0."""
    leaf_count, max_leaf_count = budget // (BYTES_PER_LEAF * tree_count), 0
    for _ in range(SIZING_STEP_COUNT):
        byte_count = _link_model(_build_model(tree_count, leaf_count).fit(inputs, labels)).flash_bytes
        if byte_count <= budget:
            max_leaf_count = max(max_leaf_count, leaf_count)
        leaf_count = max(2, int(0.98 * leaf_count * budget / byte_count))
    return max_leaf_count


def _vote(model: Any, inputs: np.ndarray) -> np.ndarray:
    """Predict by majority, as emlearn does. scikit-learn's forest averages probabilities."""
    votes = np.array(
        [tree.predict_proba(inputs).argmax(axis=1) for tree in getattr(model, "estimators_", [model])]
    )
    return model.classes_[np.eye(len(model.classes_))[votes].sum(axis=0).argmax(axis=1)]


def _link_model(model: Any) -> Program:
    code = emlearn.convert(model, method="inline", dtype="int16_t").save(name="trees", include_proba=False)
    entry = f"void run(const int16_t *x, int *y) {{ *y = trees_predict(x, {model.n_features_in_}); }}"
    return link_program(f"{code}\n{entry}", f"-I{emlearn.includedir}")
