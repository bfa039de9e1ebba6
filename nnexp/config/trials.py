"""Equal tuning: the settings of each trial, and the protocol that all methods share."""

from collections.abc import Iterator
from math import ceil, log2
from typing import Any

from nnexp.config.defaults import resolve_defaults
from nnexp.config.sweeps import Interval, Sweep, expand_values, wrap_scalar
from nnexp.config.yaml_parser import Node, from_python
from nnexp.data.dataset import Dataset
from nnexp.data.problem import DatasetInfo
from nnexp.trainers.iterative import Iterative
from nnexp.trainers.method import Method
from nnexp.trainers.optimizers.update_rule import UpdateRule

PROTOCOL_SETTINGS = (
    "activation", "loss", "reduction", "weight_decay", "batch_size", "validation_fraction",
    "target_error", "error_measure", "max_epochs", "patience", "initializer", "init_range",
)  # fmt: skip
DRAWS_PER_TRIAL = 8  # duplicates are skipped, and a finite search space is exhausted after this many
MIN_DIMENSION_COUNT = 16  # the scrambling depends on the dimension count, so methods share one


def read_search_space(method_class: type[Method]) -> Sweep:
    """Return the default search space of `method_class`, which is spelled as in a config."""
    location = f"search_space of {method_class.name}"
    return {
        key: expand_values(key, from_python(values, location), method_class.model_fields[key])
        for key, values in method_class.get_search_space().items()
    }


def is_searched(values: list[Node]) -> bool:
    return len(values) > 1 or isinstance(values[0].value, Interval)


def draw_trials(
    method_class: type[Method], sweep: Sweep, dataset: Dataset, trial_count: int
) -> list[dict[str, Node]]:
    """Return up to `trial_count` distinct combinations from `sweep`. A larger count extends the same list.

    The Sobol sequence is scrambled by the data, so that a favourable draw does not repeat on every data set.
    Settings take its dimensions in alphabetical order, so `slope_bp` gets the rates and momenta of `bp`.
    """
    fixed = {key: values[0] for key, values in sweep.items() if not is_searched(values)}
    searched = sorted(sweep.keys() - fixed.keys())
    if not searched:
        return [fixed]
    from scipy.stats import qmc

    sequence = qmc.Sobol(max(len(searched), MIN_DIMENSION_COUNT), rng=int(dataset.digest[:8], 16))
    trials: dict[str, dict[str, Node]] = {}
    for point in sequence.random_base2(ceil(log2(max(DRAWS_PER_TRIAL * trial_count, 256)))):
        drawn = {
            key: wrap_scalar(_draw_value(sweep[key], fraction), method_class.model_fields[key])
            for key, fraction in zip(searched, point.tolist(), strict=False)
        }
        trials.setdefault(repr([node.to_python() for node in drawn.values()]), fixed | drawn)
        if len(trials) == trial_count:
            break
    return list(trials.values())


def _draw_value(values: list[Node], fraction: float) -> Node:
    if not isinstance(interval := values[0].value, Interval):
        return values[int(fraction * len(values))]
    if interval.is_integer and not interval.is_log:  # rounding would halve the probability of the bounds
        value = interval.first + int(fraction * (interval.last - interval.first + 1))
        return from_python(value, values[0].location)
    return from_python(interval.interpolate(fraction), values[0].location)


def build_protocol(shape: DatasetInfo, shared_values: dict[str, Any]) -> dict[str, Any]:
    """Return the settings of a plain update rule on data of `shape`, given the config's `shared_values`."""
    settings = resolve_defaults(UpdateRule, shape, shared_values) | shared_values
    return {key: settings[key] for key in PROTOCOL_SETTINGS}


def get_protocol_defaults(method_class: type[Method], protocol: dict[str, Any]) -> dict[str, Any]:
    """Return the part of `protocol` that replaces the defaults of `method_class`.

    A method that is not iterative has a fixed loss and stopping rule, and takes only the
    validation rows, which select its best trial.
    """
    keys = method_class.model_fields if issubclass(method_class, Iterative) else ("validation_fraction",)
    return {key: value for key, value in protocol.items() if key in keys}


def find_protocol_deviations(method: Method, protocol: dict[str, Any], searched: list[str]) -> Iterator[str]:
    """Yield the settings of `protocol` that `method` lacks or sets otherwise, except those it searches."""
    settings = {"batch_size": 0}  # a method without mini-batches uses all rows
    settings |= {key: getattr(method, key) for key in protocol if key in type(method).model_fields}
    for key, value in protocol.items():
        if key not in searched and settings.get(key) != value:
            yield key
