"""Makes a run that executes plugin code depend only on its seed, not on other runs.

Each such run gets its own copy of the method, and seeded random sources: the global states of `numpy.random`
and `random`, generators that are created without a seed, and generators that the plugin's modules, classes
or attributes hold.
"""

import io
import pickle
import random
import sys
import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from hashlib import sha256
from numbers import Number
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from nnexp.data.problem import Problem
from nnexp.trainers import progress
from nnexp.trainers.method import Fits, Method

type Generator = np.random.Generator | np.random.RandomState | random.Random
type Cells = Sequence[tuple[Method, range]]

_GLOBAL_STATE_LOCK = threading.RLock()
_unbatchable_classes: set[tuple[type, ...]] = set()  # a method's class, with those of its components


@contextmanager
def seed_random_sources(seed: int, generators: Sequence[Generator] = ()) -> Iterator[Callable[[], bool]]:
    """Derive the global states, `generators` and new unseeded generators from `seed`.

    Yields a function that returns whether any of them has been used. Restores the global states on exit.
    """
    thread, draw_counts = threading.current_thread(), Counter[str]()
    numpy_module: Any = np.random.bit_generator
    python_class: Any = random.Random
    with _GLOBAL_STATE_LOCK:
        numpy_state, python_state = np.random.get_state(legacy=False), random.getstate()
        get_system_bits, seed_python_generator = numpy_module.randbits, python_class.seed

        def get_seed_bits(bit_count: int) -> int:
            if threading.current_thread() is not thread:
                return int(get_system_bits(bit_count))
            # Counted for each caller, so that a library that is imported in one run shifts no other seed.
            draw_counts[caller := _get_caller_name()] += 1
            return _derive_seed(seed, caller, draw_counts[caller])

        def seed_generator(self: random.Random, a: Any = None, version: int = 2) -> None:
            seed_python_generator(self, get_seed_bits(128) if a is None else a, version)

        sources = [np.random, random, *generators]
        for index, source in enumerate(sources):
            _seed_source(source, _derive_seed(seed, index))
        initial_states = list(map(_get_state, sources))
        numpy_module.randbits, python_class.seed = get_seed_bits, seed_generator
        try:
            yield lambda: bool(draw_counts) or initial_states != list(map(_get_state, sources))
        finally:
            numpy_module.randbits, python_class.seed = get_system_bits, seed_python_generator
            np.random.set_state(numpy_state)
            random.setstate(python_state)


def _derive_seed(*keys: object) -> int:
    return int.from_bytes(sha256(repr(keys).encode()).digest()[:16])


def _get_caller_name() -> str:
    """Return the name of the innermost function on the stack that is outside this module and `random`."""
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__") in (__name__, "random"):
        frame = frame.f_back
    return frame.f_code.co_qualname


def _seed_source(source: Any, seed: int) -> None:
    if isinstance(source, np.random.Generator):
        source.bit_generator.state = type(source.bit_generator)(seed).state
    elif hasattr(source, "getstate"):
        source.seed(seed)
    else:
        source.seed([seed >> shift & 0xFFFFFFFF for shift in range(0, 128, 32)])


def _get_state(source: Any) -> object:
    if hasattr(source, "getstate"):
        return source.getstate()
    is_generator = isinstance(source, np.random.Generator)
    state = source.bit_generator.state if is_generator else source.get_state(legacy=False)
    return state | {"state": {key: np.asarray(value).tolist() for key, value in state["state"].items()}}


def fit_isolated(problem: Problem, cells: Cells) -> list[Fits]:
    """Like `Method.fit_cells`, with each run isolated from the others if it executes plugin code.

    A method without a `fit` for one seed trains many runs at once. That is tried first, and its result is
    kept if the plugin neither used a random source nor changed its attributes.
    """
    method_class = type(cells[0][0])
    classes = tuple(dict.fromkeys(type(each) for method, _ in cells for each in _list_plugin_objects(method)))
    if not classes:
        return method_class.fit_cells(problem, cells)
    if method_class.fit is Method.fit and classes not in _unbatchable_classes:
        with watch_copies([method for method, _ in cells]) as (copies, has_side_effects):
            try:
                copied_cells = [(copy, seeds) for copy, (_, seeds) in zip(copies, cells, strict=True)]
                all_fits = method_class.fit_cells(problem, copied_cells)
                if not has_side_effects():
                    return all_fits
            except Exception:
                if not has_side_effects():
                    raise
        _unbatchable_classes.add(classes)
    return [
        Fits.concatenate([_fit_run(problem, method, seed) for seed in progress.track_steps(seeds)])
        for method, seeds in progress.track_steps(cells)
    ]


@contextmanager
def watch_copies[M: Method](
    methods: Sequence[M], seed: int = 0
) -> Iterator[tuple[list[M], Callable[[], bool]]]:
    """Yield copies of `methods`, and a function that returns whether they changed or used a random source."""
    activations = {id(each): each for method in methods if (each := method.components.get("activation"))}
    copies = [deepcopy(method, dict(activations)) for method in methods]
    with seed_random_sources(seed, _find_generators(copies)) as is_any_source_used, _copy_class_data(copies):
        initial_state = _serialize_state(copies)
        yield copies, lambda: is_any_source_used() or _serialize_state(copies) != initial_state


def _fit_run(problem: Problem, method: Method, seed: int) -> Fits:
    with watch_copies([method], seed) as ((copy,), _):
        return type(copy).fit_cells(problem, [(copy, range(seed, seed + 1))])[0]


def _list_plugin_objects(method: Method) -> list[Any]:
    """Return `method` and its components, as far as plugins define them. An activation has no state."""
    components = [each for setting, each in method.components.items() if setting != "activation"]
    return components if type(method).__module__.startswith("nnexp.") else [method, *components]


@contextmanager
def _copy_class_data(methods: Sequence[Method]) -> Iterator[None]:
    """Replace the data attributes of the plugins' classes by copies, and restore them on exit."""
    originals = _get_class_data(methods)
    for (plugin_class, name), value in originals.items():
        setattr(plugin_class, name, deepcopy(value))
    try:
        yield
    finally:
        for plugin_class, name in _get_class_data(methods).keys() - originals.keys():
            delattr(plugin_class, name)
        for (plugin_class, name), value in originals.items():
            setattr(plugin_class, name, value)


def _get_class_data(methods: Sequence[Method]) -> dict[tuple[type, str], Any]:
    """Return the numbers, arrays and containers in the plugins' classes, by class and attribute."""
    classes = dict.fromkeys(type(each) for method in methods for each in _list_plugin_objects(method))
    return {
        (base, name): value
        for plugin_class in classes
        for base in plugin_class.__mro__
        if base.__module__.partition(".")[0] == plugin_class.__module__.partition(".")[0]
        for name, value in vars(base).items()
        if isinstance(value, Number | Collection | None) and not name.startswith(("__", "model_config"))
    }


def _get_instance_attributes(instance: Any) -> dict[str, Any]:
    attributes = vars(instance) | (getattr(instance, "__pydantic_private__", None) or {})
    return {name: value for name, value in attributes.items() if name != "components"}


class _StatePickler(pickle.Pickler):
    """Writes functions and modules, which pickle may refuse, as their identity."""

    def reducer_override(self, obj: Any) -> Any:
        is_code = isinstance(obj, FunctionType | ModuleType)
        return (int, (id(obj),)) if is_code else NotImplemented


def _serialize_state(methods: Sequence[Method]) -> bytes:
    state = [_get_instance_attributes(each) for method in methods for each in _list_plugin_objects(method)]
    _StatePickler(buffer := io.BytesIO()).dump([state, list(_get_class_data(methods).values())])
    return buffer.getvalue()


def _find_generators(methods: Sequence[Method]) -> list[Generator]:
    """Return the generators among the plugins' globals, class attributes and instance attributes."""
    instances = [each for method in methods for each in _list_plugin_objects(method)]
    packages = {type(each).__module__ for each in instances}
    modules = [each for name, each in sorted(sys.modules.items()) if name.partition(".")[0] in packages]
    values = [value for module in modules for value in vars(module).values()]
    for value in tuple(values):
        if isinstance(value, type) and value.__module__.partition(".")[0] in packages:
            values += vars(value).values()
    values += [value for each in instances for value in _get_instance_attributes(each).values()]
    return list(dict.fromkeys(value for value in values if isinstance(value, Generator.__value__)))
