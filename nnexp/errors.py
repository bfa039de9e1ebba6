"""The two exceptions with which a call fails, and the formatting of their messages."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

type Notify = Callable[[str], None]  # receives a warning for the user


class InputError(ValueError):
    """Errors in a config, an option or a file, one for each argument. The command exits with status 2."""

    def __init__(self, *messages: str) -> None:
        super().__init__(*dict.fromkeys(messages))

    def __str__(self) -> str:
        return "\n".join(self.args)


class RunsFailed(RuntimeError):
    """Runs raised an exception, or could not be stored. The command exits with status 1."""


class ErrorCollector(list[str]):
    """Accumulates the messages of input errors, so that all are reported at once."""

    @contextmanager
    def collect_errors(self, location: str = "") -> Iterator[None]:
        """Catch an InputError and append its messages, each prefixed with `location`."""
        try:
            yield
        except InputError as error:
            self.extend(f"{location}: {message}" if location else message for message in error.args)

    def raise_if_any(self) -> None:
        if self:
            raise InputError(*self)


def find_closest_match(name: str, choices: Iterable[str]) -> str | None:
    """Return the one of `choices` that `name` is probably a misspelling of."""
    spellings = {choice.casefold(): choice for choice in choices}
    matches = get_close_matches(name.casefold(), spellings, n=1)
    return spellings[matches[0]] if matches else None


def format_suggestion(name: str, choices: Iterable[str]) -> str:
    """Return the remedy for an unknown `name`: the closest of `choices`, or else all of them."""
    choices = list(dict.fromkeys(choices))
    if match := find_closest_match(name, choices):
        return f"Did you mean '{match}'?"
    return f"Choose from: {format_list(choices, 30)}."


def format_list(items: Iterable[object], max_items: int = 8) -> str:
    texts = [str(item) for item in items]
    return ", ".join(texts[:max_items]) + (
        f" and {len(texts) - max_items} more" if len(texts) > max_items else ""
    )


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")
