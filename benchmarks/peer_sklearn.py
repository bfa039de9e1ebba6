"""scikit-learn's models as peers. `inputs` have shape (row_count, input_count)."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import (
    ExtraTreesClassifier,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import RFE
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold, cross_val_score
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from nnexp.data.dataset import Split

warnings.simplefilter("ignore", ConvergenceWarning)

DECAYS = (0.001, 0.01, 0.1, 1, 10)
MLP_OPTIONS = {"activation": "tanh", "solver": "lbfgs", "random_state": 0}


def fit_tuned_mlp(
    inputs: np.ndarray, labels: np.ndarray, is_regression: bool, hidden_count: int = 10
) -> tuple[Any, int]:
    """Return the MLP with the best of DECAYS by five-fold cross-validation, and its weight count."""
    mlp = (MLPRegressor if is_regression else MLPClassifier)(
        hidden_layer_sizes=(hidden_count,), **MLP_OPTIONS
    )
    # Files are often sorted, and unshuffled folds would then mislead the search.
    folds = (KFold if is_regression else StratifiedKFold)(5, shuffle=True, random_state=0)
    model = GridSearchCV(mlp, {"alpha": DECAYS}, cv=folds).fit(inputs, labels).best_estimator_
    return model, sum(array.size for array in (*model.coefs_, *model.intercepts_))


def fit_gradient_boosting(inputs: np.ndarray, labels: np.ndarray, is_regression: bool) -> tuple[Any, int]:
    """Return gradient boosting at its default settings, and its node count."""
    model_class = HistGradientBoostingRegressor if is_regression else HistGradientBoostingClassifier
    model = model_class(random_state=0).fit(inputs, labels)
    return model, sum(len(tree.nodes) for trees in model._predictors for tree in trees)


def fit_within_budget(inputs: np.ndarray, labels: np.ndarray, weight_budget: int) -> tuple[Any, int]:
    """Return the most accurate classifier within `weight_budget` by cross-validation, and its size."""
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    model, size = max(
        _generate_small_classifiers(inputs, labels, weight_budget),
        key=lambda candidate: cross_val_score(candidate[0], inputs, labels, cv=folds).mean(),
    )
    return model.fit(inputs, labels), size


def _generate_small_classifiers(
    inputs: np.ndarray, labels: np.ndarray, weight_budget: int
) -> Iterator[tuple[Any, int]]:
    """Yield trees, logistic regressions and MLPs with their sizes. A tree node counts as one weight."""
    class_count = len(np.unique(labels))
    output_count = class_count if class_count > 2 else 1
    for leaf_count in sorted({2, 4, (weight_budget + 1) // 4, (weight_budget + 1) // 2}):
        yield DecisionTreeClassifier(max_leaf_nodes=leaf_count, random_state=0), 2 * leaf_count - 1
    linear_ranking = RFE(LogisticRegression(), n_features_to_select=1).fit(inputs, labels).ranking_.argsort()
    importances = ExtraTreesClassifier(30, min_samples_leaf=5, random_state=0).fit(inputs, labels)
    tree_ranking = (-importances.feature_importances_).argsort()

    def restrict_inputs(model: Any, indices: np.ndarray) -> Any:
        return make_pipeline(ColumnTransformer([("selected", "passthrough", indices)]), model)

    max_input_count = min(weight_budget // output_count - 1, inputs.shape[1])
    for input_count in sorted({max_input_count, max_input_count // 2} - {0, -1}):
        for decay in (10, 0.1):
            model = restrict_inputs(LogisticRegression(alpha=decay), linear_ranking[:input_count])
            yield model, (input_count + 1) * output_count
    for hidden_count in (2, 3, 5):
        other_count = hidden_count + (hidden_count + 1) * output_count
        input_count = min((weight_budget - other_count) // hidden_count, inputs.shape[1])
        if input_count >= 1:
            mlp = MLPClassifier(hidden_layer_sizes=(hidden_count,), alpha=0.1, **MLP_OPTIONS)
            yield restrict_inputs(mlp, tree_ranking[:input_count]), other_count + input_count * hidden_count


def score_tuned_mlp(split: Split, hidden: int) -> tuple[float, int]:
    """Return the test accuracy in percent of the tuned MLP with `hidden` units, and its weight count."""
    assert split.test is not None
    inputs = np.ascontiguousarray(split.train.inputs[:-1].T)
    model, weight_count = fit_tuned_mlp(inputs, split.train.labels, False, hidden)
    return 100 * model.score(split.test.inputs[:-1].T, split.test.labels), weight_count


def fit_by_gradient_descent(
    inputs: np.ndarray, labels: np.ndarray, layers: list[np.ndarray], activation: str, epochs: int
) -> Any:
    """Run full-batch gradient descent, rate 0.1 and momentum 0.9, from `layers` (unit_count, fan_in + 1)."""

    class InitializedClassifier(MLPClassifier):
        def _init_coef(self, fan_in: int, fan_out: int, dtype: Any) -> tuple[np.ndarray, np.ndarray]:
            layer = next(layer for layer in layers if layer.shape == (fan_out, fan_in + 1))
            return layer[:, :-1].T.copy(), layer[:, -1].copy()

    return InitializedClassifier(
        (len(layers[0]),), activation, solver="sgd", alpha=0, batch_size=len(inputs), learning_rate_init=0.1,
        max_iter=epochs, shuffle=False, momentum=0.9, nesterovs_momentum=False, n_iter_no_change=epochs,
    ).fit(inputs, labels)  # fmt: skip
