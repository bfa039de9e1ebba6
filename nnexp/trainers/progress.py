"""Progress reports from a long fit to the listener that its caller has installed."""

from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar

listener: ContextVar[Callable[[float], None]] = ContextVar("listener", default=lambda fraction: None)


def report_progress(fraction: float) -> None:
    """Report that `fraction` (0 to 1) of the current step is complete."""
    listener.get()(fraction)


def track_steps[T](items: Sequence[T]) -> Iterator[T]:
    """Yield `items` as equal steps. A report made during a step is scaled to that step's interval."""
    outer_listener = listener.get()
    completed_count = 0
    listener.set(lambda fraction: outer_listener((completed_count + fraction) / len(items)))
    try:
        for item in items:
            yield item
            completed_count += 1
            report_progress(0.0)
    finally:
        listener.set(outer_listener)


# Called before a kernel is compiled, which takes seconds, and not when it is loaded from the cache.
compilation_listener: ContextVar[Callable[[], object]] = ContextVar("compilation", default=lambda: None)
