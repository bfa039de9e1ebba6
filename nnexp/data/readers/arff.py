"""Reads Weka's ARFF format, dense or sparse."""

import re
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from nnexp.data.readers.grid import reject_duplicate_names
from nnexp.data.readers.raw_columns import RawColumn, RawNumberColumn
from nnexp.data.readers.raw_table import RawTable, check_table_size
from nnexp.data.schema import EXACT_LEVELS, ColumnSchema
from nnexp.errors import InputError, format_count, format_list
from nnexp.network import Array

# Commas and white space both separate tokens, as in Weka's tokenizer.
_TOKEN = re.compile(r"""%.*|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[{}'"]|[^\s,{}%]+""")
_CONTENT = re.compile(r"[\s,]*+[^%]")  # a line that is more than a comment
_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|NaN|Infinity)")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
# From Java's SimpleDateFormat to strptime: by a field's letter, unless its length matters.
_DATE_DIRECTIVES = dict(zip("yMdDHhmsSaEZXz", "YmdjHIMSfpazzZ", strict=True))
_DATE_DIRECTIVES |= {"yy": "y", "MMM": "b", "MMMM": "B", "EEEE": "A"}


@dataclass(frozen=True)
class Attribute:
    name: str
    type: str  # numeric, nominal, date or string
    levels: dict[str, int]  # each text's index. Dates and strings are added as they occur.
    date_format: str | None = None

    def parse_token(self, token: str) -> float:
        """Return the number or the index into `levels`, NaN if missing. Raise ValueError if it is invalid."""
        if token == "?":
            return np.nan
        text = _unquote(token)
        if self.type == "numeric":
            if not _NUMBER.fullmatch(text):
                raise ValueError(f"'{text}' in attribute '{self.name}' is not a number")
            return float(text)
        if self.type == "nominal" and text not in self.levels:
            raise ValueError(
                f"'{text}' is not a level of attribute '{self.name}' ({format_list(self.levels)})"
            )
        if self.type == "date":
            pattern = self.date_format
            text = str(datetime.strptime(text, pattern) if pattern else datetime.fromisoformat(text))
        return self.levels.setdefault(text, len(self.levels))

    def build_column(self, values: Array) -> RawColumn:
        """Return the column whose tokens were parsed as `values`."""
        if self.type == "numeric":
            return RawNumberColumn(values)
        indices = np.nan_to_num(values, nan=-1).astype(int)
        return RawColumn(np.array([*self.levels, ""], object)[indices].tolist())

    def build_schema(self) -> ColumnSchema:
        if self.type in ("nominal", "string"):
            return EXACT_LEVELS
        return ColumnSchema("date" if self.type == "date" else "number", missing_values=[])


def read_arff(file: str, text: str) -> RawTable:
    lines = [(n, line) for n, line in enumerate(re.split(r"\r\n?|\n", text), 1) if _CONTENT.match(line)]
    attributes: list[Attribute] = []
    values: Array | None = None  # (attribute_count, row_count). An entry that a sparse row omits is 0.
    weights: set[float] = set()
    first_row_index = len(lines)
    for index, (line, content) in enumerate(lines):
        tokens = [token for token in _TOKEN.findall(content) if token[0] != "%"]
        try:
            if "'" in tokens or '"' in tokens:
                raise ValueError("a quotation mark is not closed")
            if values is not None:
                has_weight = len(tokens) > 3 and (tokens[-3], tokens[-1]) == ("{", "}")
                weights.add(float(tokens[-2]) if has_weight else 1.0)
                if len(weights) > 1:  # equal weights change nothing
                    raise InputError(
                        f"{file}:{line}: the rows have different weights, such as {{{max(weights):g}}}, "
                        "and row weights are not supported. Remove them, or repeat the rows."
                    )
                _parse_row(
                    tokens[:-3] if has_weight else tokens, attributes, values[:, index - first_row_index]
                )
            elif tokens[0].lower() == "@attribute":
                attributes.append(_parse_attribute(tokens[1:]))
            elif tokens[0].lower() == "@data" and attributes:
                first_row_index = index + 1
                check_table_size(file, len(lines) - first_row_index, len(attributes))
                values = np.zeros((len(attributes), len(lines) - first_row_index))
            elif tokens[0].lower() not in ("@relation", "@inputs", "@input", "@outputs", "@output"):
                raise ValueError(f"expected @relation, @attribute or @data, but found '{tokens[0]}'")
        except InputError:
            raise
        except ValueError as error:
            raise InputError(f"{file}:{line}: not valid ARFF: {error}. Correct this line.") from None
    if values is None or not values.size:
        raise InputError(f"{file}: there are no rows after @data.")
    names, row_lines = [attribute.name for attribute in attributes], [n for n, _ in lines[first_row_index:]]
    reject_duplicate_names(file, names)
    return RawTable(
        file,
        {each.name: each.build_column(column) for each, column in zip(attributes, values, strict=True)},
        lambda row: f"{file}:{row_lines[row]}",
        declared={attribute.name: attribute.build_schema() for attribute in attributes},
        default_target=names[-1:],
    )


def _unquote(token: str) -> str:
    if token[0] not in "'\"":
        return token
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), token[1:-1])


def _parse_attribute(tokens: list[str]) -> Attribute:
    if len(tokens) < 2:
        raise ValueError("an attribute needs a name and a type")
    name, keyword = _unquote(tokens[0]), re.split(r"[\[(]", tokens[1])[0].lower()  # a range is ignored
    if keyword == "{" and "}" in tokens:
        levels = dict.fromkeys(map(_unquote, tokens[2 : tokens.index("}")]))
        return Attribute(name, "nominal", {level: index for index, level in enumerate(levels)})
    if keyword in ("numeric", "real", "integer"):
        return Attribute(name, "numeric", {})
    if keyword == "string":
        return Attribute(name, "string", {"": 0})
    if keyword == "date":
        pattern = _unquote(tokens[2]) if len(tokens) > 2 else None
        return Attribute(
            name,
            "date",
            {"1970-01-01": 0},
            pattern and re.sub(r"'[^']*'|([A-Za-z])\1*", _convert_field, pattern),
        )
    raise ValueError(f"attribute '{name}' has the unsupported type '{tokens[1]}'")


def _convert_field(match: re.Match[str]) -> str:
    if match[1] is None:
        return match[0].strip("'")
    return "%" + _DATE_DIRECTIVES.get(match[0], _DATE_DIRECTIVES.get(match[1], match[1]))


def _parse_row(tokens: list[str], attributes: list[Attribute], row: Array) -> None:
    if tokens[0] != "{":
        if len(tokens) != len(attributes):
            raise ValueError(
                f"this row has {format_count(len(tokens), 'value')} for {len(attributes)} attributes "
                "(% starts a comment, and text with spaces needs quotes)"
            )
        row[:] = [attribute.parse_token(token) for attribute, token in zip(attributes, tokens, strict=True)]
        return
    if tokens[-1] != "}" or len(tokens) % 2:
        raise ValueError("a sparse row must be {index value, ...}")
    for index, token in zip(tokens[1:-1:2], tokens[2:-1:2], strict=True):
        if not index.isdecimal() or int(index) >= len(attributes):
            raise ValueError(f"'{index}' is not an attribute index from 0 to {len(attributes) - 1}")
        row[int(index)] = attributes[int(index)].parse_token(token)
