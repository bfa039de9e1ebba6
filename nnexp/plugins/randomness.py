"""Makes a plugin's runs depend only on their seeds, whatever source of random numbers it uses.

The sources are the global states of `numpy.random` and `random`, generators that are created without a
seed, and generators that the plugin's module, classes or private attributes hold.
"""

import random
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from hashlib import sha256
from typing import Any

import numpy as np

from nnexp.data.problem import Problem
from nnexp.trainers import progress
from nnexp.trainers.method import Fits, Method

type Generator = np.random.Generator | np.random.RandomState | random.Random
type Cells = Sequence[tuple[Method, range]]

_GLOBAL_STATE_LOCK = threading.RLock()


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


def _find_generators(method: Method) -> list[Generator]:
    """Return the generators among the plugin's globals, its class attributes and `method`'s private ones."""
    module_name = type(method).__module__
    values = [*vars(sys.modules[module_name]).values(), *(method.__pydantic_private__ or {}).values()]
    for value in tuple(values):
        if isinstance(value, type) and value.__module__ == module_name:
            values += vars(value).values()
    return [value for value in values if isinstance(value, Generator.__value__)]


def make_runs_repeatable(method_class: type[Method], is_batched: bool) -> None:
    """Wrap `method_class.fit_cells` so that a run that uses a random source is fitted separately, seeded.

    With `is_batched`, runs are fitted together until a batch has used one; that batch is fitted again.
    """
    fit_cells = method_class.fit_cells.__func__  # type: ignore[attr-defined]

    def fit_cells_repeatably(cls: type[Method], problem: Problem, cells: Cells) -> list[Fits]:
        nonlocal is_batched
        if cls is not method_class:  # a subclass has a separate wrapper
            return list(fit_cells(cls, problem, cells))
        if is_batched:
            generators = list(dict.fromkeys(each for method, _ in cells for each in _find_generators(method)))
            with seed_random_sources(0, generators) as is_any_source_used:
                try:
                    all_fits = list(fit_cells(cls, problem, cells))
                    if not is_any_source_used():
                        return all_fits
                except Exception:
                    if not is_any_source_used():
                        raise
                is_batched = False
                cls.elementwise = False  # type: ignore[attr-defined]  # its draws would span several runs

        def fit_run(method: Method, seed: int) -> Fits:
            with seed_random_sources(seed, _find_generators(method)):
                fits: Fits = fit_cells(cls, problem, [(method, range(seed, seed + 1))])[0]
                return fits

        return [
            Fits.concatenate([fit_run(method, seed) for seed in progress.track_steps(seeds)])
            for method, seeds in progress.track_steps(cells)
        ]

    method_class.fit_cells = classmethod(fit_cells_repeatably)  # type: ignore[assignment, method-assign]
