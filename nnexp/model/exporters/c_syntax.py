"""Spells users' text and numbers as C tokens, so that no name can become code."""

import re
from unicodedata import normalize

import numpy as np

from nnexp.errors import InputError

MAX_WORD_LENGTH = 40
MAX_STRING_BYTES = 4095  # the longest literal that C99 requires a compiler to accept

# Symbols that often are the only difference between two levels, as in A+ and A-, or <=50K and >50K.
_SYMBOL_WORDS = {r"\+": "PLUS", r"^-|-$": "MINUS", "<=": "LE", ">=": "GE", "<": "LT", ">": "GT"}


def to_identifier_part(text: str) -> str:
    """Return the ASCII letters and digits of `text` in upper case, with single underscores between words."""
    text = normalize("NFKD", text).upper().encode("ascii", "ignore").decode()
    for pattern, word in _SYMBOL_WORDS.items():
        text = re.sub(pattern, f" {word} ", text)
    return "_".join(re.findall("[A-Z0-9]+", text))[:MAX_WORD_LENGTH].rstrip("_")


def format_string_literal(text: str) -> str:
    """Return an ASCII string literal of the UTF-8 bytes of `text`. `?` is escaped because of trigraphs."""
    content = text.encode(errors="replace")
    if len(content) > MAX_STRING_BYTES:
        raise InputError(
            f"the name '{text[:30]}…' has {len(content):,} bytes, past C's limit of {MAX_STRING_BYTES:,}. "
            "Shorten it, or export to .json or .onnx."
        )
    escaped = re.sub(rb'[^ -~]|["\\?]', lambda match: b"\\%03o" % match[0][0], content)
    return f'"{escaped.decode()}"'


def format_comment_text(text: str) -> str:
    """Return `text` on one line, unable to end, nest or continue a block comment."""
    text = "".join(character if character.isprintable() and character != "\\" else "_" for character in text)
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", text)


def format_float_literal(value: float) -> str:
    """Return the shortest literal of the `float` that is nearest to `value`."""
    text = str(np.float32(value))
    return f"{text}f" if re.search("[.e]", text) else f"{text}.0f"


def get_index_type(max_value: int) -> str:
    """Return the smallest unsigned type that holds `max_value` on every platform."""
    return "unsigned char" if max_value < 2**8 else "unsigned short" if max_value < 2**16 else "unsigned long"
