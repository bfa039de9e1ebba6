"""Compares columns with the target, to find the roles that only the user can settle: copy, counter, group."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from nnexp.data.columns import MAX_DISCRETE_VALUE_COUNT, Column
from nnexp.data.inference import association, repeated_measures
from nnexp.data.inference.association import Variable, compute_intraclass_correlation, count_distinct
from nnexp.data.inference.column_selection import ColumnSelection
from nnexp.data.inference.leakage import compute_leakage
from nnexp.data.inference.options import Question
from nnexp.data.spec import DataSpec
from nnexp.network import Array

# A group shows only in rows that share a value, which are rare in a small sample of a long table.
SAMPLE_ROW_COUNT, GROUP_SAMPLE_ROW_COUNT = 2_000, 20_000
MIN_RANK_CORRELATION = 0.999  # ±1, apart from the ties that rounding gives
MIN_COUNTER_CORRELATION = 0.2
MIN_LEAKAGE = 0.02  # of R². Below it, both splits give the same score.
MIN_MINORITY_ROW_COUNT = 7  # with fewer rows outside the commonest value, columns agree by chance


def screen_inputs(selection: ColumnSelection, spec: DataSpec, rows: Array) -> None:
    """Add the questions about inputs that copy a target, and unused counters that predict one."""
    parts = selection.targets, selection.inputs, selection.unused
    targets, inputs, unused = _sample_rows(parts, rows, SAMPLE_ROW_COUNT)
    questions = selection.inferences.questions
    if len(inputs) + len(unused) > 1:  # a table of one column has no other reading
        for target, each in product(targets, (each for each in inputs if each.name not in spec.keep)):
            if _is_copy(each, target) or _is_coarsening(each, target) or _is_coarsening(target, each):
                questions.append(Question("copy", each.name, target.name))
    for counter in (each for each in unused if not each.is_categorical):
        deciles = counter.codes * min(10, len(rows) // 5) // len(counter.codes)
        correlation, name = max((compute_intraclass_correlation(deciles, t), t.name) for t in targets)
        # Beside an input in the same order, such as a year, a counter adds nothing.
        if correlation >= MIN_COUNTER_CORRELATION and not any(_is_copy(counter, each) for each in inputs):
            questions.append(Question("counter", counter.name, name))


def infer_group(selection: ColumnSelection, spec: DataSpec, rows: Array, is_split_drawn: bool) -> None:
    """Make a repeating identifier the group, and ask about another column that looks like a subject."""
    parts = selection.targets[:1], selection.identifiers, selection.inputs, selection.unused
    (target,), identifiers, inputs, unused = _sample_rows(parts, rows, GROUP_SAMPLE_ROW_COUNT)
    inferences = selection.inferences
    if identifiers:
        identifier = repeated_measures.select_identifier(identifiers, target)
        identifier_correlation = compute_intraclass_correlation(identifier.codes, target)
        selection.group, inferences.options["group"] = identifier.column, identifier.name
        inferences.dropped_columns.pop(identifier.name, None)
        inferences.warnings.append(
            f"the identifier {identifier.name} repeats, so it is the group: its rows stay on one side of a "
            "drawn split, and it is no input. If the rows are independent, set group: false."
        )
    subject = is_split_drawn and repeated_measures.find_subject_column(identifiers + inputs + unused, target)
    if not subject or subject in identifiers or subject.name in (*spec.keep, *spec.numeric):
        return
    if identifiers:  # both readings split by a group
        changes_score = compute_intraclass_correlation(subject.codes, target) > identifier_correlation
    else:  # a copy of the target would hide the difference
        inputs = [v for v in inputs if v.name not in {question.column for question in inferences.questions}]
        changes_score = compute_leakage(subject, inputs, target) >= MIN_LEAKAGE
    if changes_score:
        inferences.questions.append(Question("group", subject.name, target.name))


def _sample_rows(parts: tuple[list[Column], ...], rows: Array, count: int) -> Iterator[list[Variable]]:
    rows = np.random.default_rng(0).choice(rows, count, replace=False) if len(rows) > count else rows
    return ([Variable(column, rows) for column in columns] for columns in parts)


def _is_copy(first: Variable, second: Variable) -> bool:
    """Return whether one recodes the repeated values of the other, or their rank correlation is ±1."""
    x, y = association.select_complete_rows(first.codes, second.codes)
    if not (_has_minority(x) and _has_minority(y)):
        return False
    if association.is_bijection(x, y) and 2 * count_distinct(x) <= len(x):
        return True
    correlation = np.corrcoef(association.compute_ranks(x), association.compute_ranks(y))[0, 1]
    if first.is_categorical or second.is_categorical or abs(correlation) < MIN_RANK_CORRELATION:
        return False
    y = y if correlation > 0 else -y  # two rising series also correlate, but they have discordant rows
    return bool((np.diff(y[np.lexsort((y, x))]) >= 0).all())


def _is_coarsening(fine: Variable, coarse: Variable) -> bool:
    """Return whether each of the few values of `coarse` stands for its own interval or levels of `fine`."""
    if coarse.codes.max() >= MAX_DISCRETE_VALUE_COUNT:
        return False
    x, y = association.select_complete_rows(fine.codes, coarse.codes)
    has_runs = np.count_nonzero(np.diff(y[np.argsort(x)])) < count_distinct(y)
    is_simple = count_distinct(x) <= MAX_DISCRETE_VALUE_COUNT if fine.is_categorical else has_runs
    return bool(is_simple and count_distinct(x, y) == count_distinct(x) and _has_minority(y))


def _has_minority(codes: Array) -> bool:
    return bool(len(codes) - np.bincount(codes).max(initial=0) >= MIN_MINORITY_ROW_COUNT)
