"""Normal forms of a field's text and of a column name."""

import re
from unicodedata import normalize

_NUMBER_LIKE = re.compile(r"[-+−]?[\d.,' ]*\d[\d.,]*([eE][-+]?\d+)?")
_INTEGER = re.compile(r"[-+]?(0|[1-9]\d{0,14})(\.0*)?")
_CONTROL_CHARACTERS = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0e-\x1f\u200b\ufeff]")


def normalize_display_text(text: str) -> str:
    """Return `text` in NFC, on one line, without control characters or surplus white space."""
    return " ".join(normalize("NFC", _CONTROL_CHARACTERS.sub("", text)).split())


def normalize_nfkc(text: str) -> str:
    """Return the display text in NFKC, which maps full-width letters and the like to their ASCII forms."""
    if text.isascii() and text.isprintable():
        return " ".join(text.split())
    return normalize("NFKC", normalize_display_text(text))


def is_number_like(text: str) -> bool:
    """Return whether `text` consists of digits, a sign, decimal or thousands marks and an exponent."""
    return _NUMBER_LIKE.fullmatch(normalize_nfkc(text)) is not None


def normalize_column_name(name: str) -> str:
    """Return a key under which names match in any letter case, and with spaces for underscores."""
    return " ".join(normalize_nfkc(name).casefold().replace("_", " ").split())


def split_words(name: str) -> str:
    """Return `name` as lower-case words: PatientID, patient_id and patient.id give "patient id"."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def normalize_level(text: str) -> str:
    """Return a key that ignores letter case and a final full stop. 1.0 matches 1, but 01 does not."""
    text = normalize_nfkc(text).casefold()
    return str(int(float(text))) if _INTEGER.fullmatch(text) else text.removesuffix(".") or text


def get_natural_sort_key(text: str) -> list[tuple[int, int, str]]:
    """Return a sort key under which x2 comes before x10."""
    parts = re.findall(r"[0-9]{1,15}|[^0-9]+", text)
    return [(0, int(part), "") if "0" <= part[0] <= "9" else (1, 0, part) for part in parts]
