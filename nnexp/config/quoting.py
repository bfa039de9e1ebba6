"""Users' text, quoted so that it stays text in a config or in a printed command."""

import json
import re
import shlex
import sys
from typing import Any

from nnexp.config.yaml_parser import parse_scalar


def format_yaml_value(value: Any) -> str:
    """Return `value` in YAML's flow style, with quotes around text that would not read back as itself."""
    if isinstance(value, list):
        return f"[{', '.join(map(format_yaml_value, value))}]"
    if isinstance(value, dict):
        items = (f"{format_yaml_value(key)}: {format_yaml_value(item)}" for key, item in value.items())
        return "{" + ", ".join(items) + "}"
    if not isinstance(value, str):
        return json.dumps(value)
    is_plain = re.fullmatch(r"\w[\w./-]*", value) and isinstance(parse_scalar(value, "").value, str)
    return value if is_plain else json.dumps(value, ensure_ascii=not value.isprintable())


def quote_argument(text: str) -> str:
    """Return `text` as one argument in this platform's shell. cmd.exe would keep single quotes."""
    if sys.platform != "win32":
        return shlex.quote(text)
    if re.fullmatch(r"[\w.:/\\-]+", text):
        return text
    # A quotation mark is doubled, and so are the backslashes before one.
    return '"' + re.sub(r'(\\+)(?="|\Z)', r"\1\1", text).replace('"', '""') + '"'
