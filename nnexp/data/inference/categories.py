"""Reads fields as levels of a category, for training and under the levels of a model."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from nnexp import limits
from nnexp.data.columns import MISSING, UNSEEN, CategoricalColumn, Column
from nnexp.data.missing_values import is_missing
from nnexp.data.readers.raw_columns import RawColumn
from nnexp.data.schema import ColumnSchema
from nnexp.data.text_normalization import get_natural_sort_key, normalize_display_text, normalize_level
from nnexp.errors import InputError
from nnexp.network import Array

# A column with more distinct texts can be no input, so its spellings are not worth merging.
MAX_MERGED_TEXT_COUNT = 10 * limits.MAX_LEVEL_COUNT


@dataclass(frozen=True)
class LevelMatch:
    indices: Array  # (row_count,): a level's index, MISSING or UNSEEN
    unseen: list[str]


def read_categories(name: str, raw: RawColumn, schema: ColumnSchema) -> CategoricalColumn:
    """Return `raw` as levels. Spellings of one word are one level, named by the most frequent one."""
    texts, codes = raw.dictionary
    if len(texts) > MAX_MERGED_TEXT_COUNT:
        markers = schema.missing_values
        is_absent = np.array(
            [(len(text) < 5 or bool(markers)) and is_missing(text, markers) for text in texts]
        )
        return CategoricalColumn(name, np.where(is_absent[codes], MISSING, codes), texts, {})
    counts = raw.count_texts()
    keys = {text: normalize_level(text) for text in texts if not is_missing(text, schema.missing_values)}
    totals: Counter[str] = Counter()
    for text, key in keys.items():
        totals[key] += counts[text]
    most_frequent: dict[str, str] = {}
    texts_by_level: dict[tuple[str, str], list[str]] = defaultdict(list)
    for text in sorted(keys, key=lambda text: -counts[text]):
        key, spelling = keys[text], normalize_display_text(text)
        most_frequent.setdefault(key, spelling)
        # In a short code, such as the genotypes AA, Aa and aa, a frequent other case is another level.
        is_short_code = key.isalpha() and len(key) <= 2 and key != "no"
        is_distinct = schema.case_sensitive or (is_short_code and counts[text] > max(1, totals[key] // 20))
        texts_by_level[key, spelling if is_distinct else most_frequent[key]].append(text)
    order = sorted(texts_by_level, key=lambda level: (get_natural_sort_key(level[0]), level))
    spellings = {str(text): index for index, level in enumerate(order) for text in texts_by_level[level]}
    values = np.array([spellings.get(text, MISSING) for text in texts], int)[codes]
    return CategoricalColumn(name, values, [spelling for _, spelling in order], spellings)


def check_level_count(file: str, column: Column) -> None:
    if isinstance(column, CategoricalColumn) and len(column.levels) > limits.MAX_LEVEL_COUNT:
        raise InputError(
            f"{file}: column '{column.name}' has {len(column.levels):,} categories, past the limit of "
            f"{limits.MAX_LEVEL_COUNT:,}. Merge the rare ones, or use another column."
        )


def match_levels(raw: RawColumn, spellings: Mapping[str, int], schema: ColumnSchema | None) -> LevelMatch:
    """Look up `raw` in a model's `spellings`. `schema` is None in format 1, where 011 matches 11."""

    def get_key(text: str) -> str:
        key = normalize_level(text)
        return str(int(key)) if schema is None and key.isdecimal() and len(key) <= 15 else key

    exact = {normalize_display_text(text): index for text, index in spellings.items()}
    is_case_sensitive = schema is not None and schema.case_sensitive
    inexact = {} if is_case_sensitive else {get_key(text): spellings[text] for text in reversed([*spellings])}

    def find_level(text: str) -> int:
        if (index := exact.get(normalize_display_text(text))) is not None:
            return index
        if schema and is_missing(text, schema.missing_values):
            return MISSING
        return inexact.get(get_key(text), MISSING if is_missing(text) else UNSEEN)

    texts, codes = raw.dictionary
    indices = list(map(find_level, texts))
    unseen = [normalize_display_text(t) for t, index in zip(texts, indices, strict=True) if index == UNSEEN]
    return LevelMatch(np.array(indices, int)[codes], unseen)
