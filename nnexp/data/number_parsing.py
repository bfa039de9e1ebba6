"""The number that a text spells, under either decimal mark."""

import re
from math import inf

from nnexp.data.text_normalization import is_number_like, normalize_nfkc

MAX_MAGNITUDE = 1e100  # squares of larger numbers overflow

_PATTERNS = {
    mark: re.compile(rf"[-+]?([1-9]\d{{0,2}}([{other} ']\d{{3}})+|\d*)([{mark}]\d*)?([eE][-+]?\d+)?")
    for mark, other in (".,", ",.")
}


class TypedNumber(str):
    """The text of a field that its file stores as a number, so that its point is a decimal point."""


def parse_number_candidates(text: str) -> dict[str, float]:
    """Return the value of `text` under each decimal mark that makes it a number."""
    if isinstance(text, TypedNumber):
        return dict.fromkeys(".,", float(text))
    if not is_number_like(text):
        return dict.fromkeys(".,", inf) if re.fullmatch(r"(?i)\s*[-+]?(inf(inity)?|∞)\s*", text) else {}
    text = normalize_nfkc(text).replace("−", "-")
    return {
        mark: float(re.sub(rf"[^\d{mark}eE+-]", "", text).replace(",", "."))
        for mark, pattern in _PATTERNS.items()
        if pattern.fullmatch(text)
    }
