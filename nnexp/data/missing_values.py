"""Decides which fields are missing: markers in text, and sentinels such as -999 among numbers."""

import re
from collections.abc import Collection, Iterable

import numpy as np

from nnexp.data.columns import MAX_DISCRETE_VALUE_COUNT
from nnexp.data.text_normalization import normalize_display_text, normalize_level, normalize_nfkc
from nnexp.network import Array

DEFAULT_MARKERS = frozenset(["", "?", "-", "--", "na", "n/a", "nan", "null", "<na>", "nat", "\\n"])
# Among text these can be levels, so they mark a missing value only among numbers and dates.
NUMERIC_MARKERS = frozenset(
    [".", "..", "...", "---", "–", "—", "none", "nil", "missing", "unknown", "undefined", "n.a.", "n.a"]
) | {"n.d.", "n/d", "no data", "not available"}
MIN_SENTINEL_DISTANCE = 3  # between a sentinel and the other values, in multiples of their range

_SPREADSHEET_ERROR = re.compile(
    r"#([^\W\d]|[¡¿/0 ])+[!?]|#(n/?[advb]|getting_data|#{2,})|err:5\d\d|-?1\.#(ind|qnan)0*"
)
_NINES = [sign * (10**digits - 1) for digits in range(2, 10) for sign in (1, -1)]
_SENTINELS = np.array([*_NINES, -9, 999.9, 9999.9, 999.99, -99.9, -999.9, -9999.9, -99.99, -999.99, -999.25])
_SENTINELS = np.union1d(_SENTINELS, _SENTINELS[np.abs(_SENTINELS) < 1e4].astype(np.float32))
# Beside one of these levels, the marker is a level too: a sign, North America or sodium.
_SIBLING_LEVELS = {"-": {"+"}, "--": {"+"}, "NA": {"EU", "EMEA", "APAC", "LATAM"}, "Na": {"Mg", "Ca"}}


def is_missing(text: str, markers: Collection[str] | None = None) -> bool:
    """Return whether `text` is blank or one of `markers`, which default to `DEFAULT_MARKERS` in any case."""
    if markers is None:
        key = normalize_nfkc(text).casefold()
        return key in DEFAULT_MARKERS or _SPREADSHEET_ERROR.fullmatch(key) is not None
    text = normalize_display_text(text)
    return not text or text in markers or (text[-1].isdigit() and normalize_level(text) in markers)


def is_missing_number(text: str, markers: Collection[str] | None = None) -> bool:
    """Like `is_missing`, for a numeric column. There, the default markers can mean nothing else."""
    return (
        is_missing(text)
        or normalize_nfkc(text).casefold() in NUMERIC_MARKERS
        or (markers is not None and is_missing(text, markers))
    )


def find_marker_levels(texts: Iterable[str]) -> set[str]:
    """Return the default markers among `texts` that the other levels show to be levels themselves."""
    spellings = set(map(normalize_display_text, texts))
    return {marker for marker, siblings in _SIBLING_LEVELS.items() if siblings & spellings} & spellings


def find_sentinels(values: Array, is_target: bool) -> list[float]:
    """Return the codes such as -999 in `values` that lie too far from the rest to be measurements."""
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    # A range that simply ends at 99 shows in the first rows, which spares a long column the sort below.
    head = values[:1000][(values[:1000] > low) & (values[:1000] < high - 2)]
    is_high_near = len(head) > 1 and low >= 0 and high - head.max() <= MIN_SENTINEL_DISTANCE * np.ptp(head)
    if low not in _SENTINELS and (high not in _SENTINELS or is_high_near):
        return []
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    # Surveys give the reasons for a missing value adjacent codes, such as 997, 998 and 999.
    is_nines = np.isin(distinct, _SENTINELS)
    nines = distinct[is_nines & (np.abs(distinct) >= 99)]
    is_code = is_nines | np.isin(distinct, [nines - np.sign(nines), nines - 2 * np.sign(nines)])
    # No code counts as part of the range, so that one does not hide another.
    measurements = distinct[~is_code]
    is_price_list = (distinct % 10 == 9).all()  # 99, 199, 999
    if len(measurements) < 2 or is_price_list:
        return []
    low, high = measurements[0], measurements[-1]
    is_distant = np.maximum(low - distinct, distinct - high) > MIN_SENTINEL_DISTANCE * (high - low)
    is_repeated = (counts > 1) | (distinct <= -999) | (distinct >= 9999)
    can_be_class = is_target and len(measurements) <= MAX_DISCRETE_VALUE_COUNT
    is_sentinel = np.where(distinct < 0, is_distant | (low >= 0), is_distant & (not can_be_class))
    is_sentinel &= is_code
    return distinct[is_sentinel].tolist() if (is_sentinel & is_nines & is_repeated).any() else []
