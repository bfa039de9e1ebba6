"""Recognises a column that labels subjects, such as patients or countries, with several rows each."""

from collections.abc import Sequence

import numpy as np

from nnexp.data.columns import get_present_values, has_fractions
from nnexp.data.inference import association, roles
from nnexp.data.inference.association import Variable, compute_intraclass_correlation, count_distinct
from nnexp.network import Array

MIN_COUNT, MIN_NAMED_COUNT = 6, 4  # of groups, without and with the name of an identifier
MIN_REGULAR_COUNT = 10  # of groups that count for their layout alone: adjacent rows, or equal sizes
MAX_REGULAR_ROW_COUNT = 20_000  # to find that layout in a longer table would sort every integer column
MANY_GROUPS = 20  # fewer values are more often the levels of a factor, so they need more evidence
MAX_GROUP_FRACTION = 0.3  # of the rows
MIN_MEAN_GROUP_SIZE = 1.5
MIN_CORRELATION, MODERATE_CORRELATION, STRONG_CORRELATION = 0.15, 0.5, 0.75  # intraclass
MIN_ROUGHNESS = 0.5
MAX_OTHER_COLUMN_COUNT = 50


def find_subject_column(variables: Sequence[Variable], target: Variable) -> Variable | None:
    """Return the one of `variables` with the most evidence that it labels subjects, if any has enough."""
    scores = [_score_subject_column(each, target, variables[:MAX_OTHER_COLUMN_COUNT]) for each in variables]
    return variables[scores.index(max(scores))] if any(scores) else None


def select_identifier(identifiers: Sequence[Variable], target: Variable) -> Variable:
    """Of visit_id and patient_id, return the coarsest within which `target` clusters, or else the finest."""
    identifiers = sorted(identifiers, key=lambda variable: variable.codes.max())
    clustered = (v for v in identifiers if compute_intraclass_correlation(v.codes, target) >= MIN_CORRELATION)
    return next(clustered, identifiers[-1])


def _score_subject_column(label: Variable, target: Variable, variables: Sequence[Variable]) -> float:
    """Return a score that grows with the signs that `label` is a subject, or 0 if they are too few."""
    is_named = roles.has_identifier_name(label.name)
    if has_fractions(label.values) or label.codes.max() + 1 < (MIN_NAMED_COUNT if is_named else MIN_COUNT):
        return 0.0
    correlation = compute_intraclass_correlation(label.codes, target)
    if correlation < MIN_CORRELATION and len(label.column.values) > MAX_REGULAR_ROW_COUNT:
        return 0.0
    distinct, sizes = np.unique(values := get_present_values(label.column), return_counts=True)
    is_year = not label.is_categorical and distinct[0] in roles.YEARS and distinct[-1] in roles.YEARS
    if is_year or sizes.mean() < MIN_MEAN_GROUP_SIZE or sizes.max() > MAX_GROUP_FRACTION * len(values):
        return 0.0
    is_contiguous = int(np.count_nonzero(np.diff(values))) < len(sizes) + 0.1 * (len(values) - len(sizes))
    # A trend within subjects can hide their effect on the target, so a regular layout counts without one.
    is_regular = len(sizes) >= MIN_REGULAR_COUNT and (is_contiguous or np.median(sizes) == sizes.max())
    if correlation < MIN_CORRELATION and not is_regular:
        return 0.0
    is_plain_amount = not (label.is_categorical or is_named or is_contiguous)
    if is_plain_amount and association.compute_roughness(label.codes, target) < MIN_ROUGHNESS / 2:
        return 0.0  # spares the many amounts of a wide table the comparisons below
    others = [variable for variable in variables if not _is_alias(label, variable)]
    correlations = [compute_intraclass_correlation(label.codes, other) for other in others]
    clustered = [other for other, r in zip(others, correlations, strict=True) if r >= MODERATE_CORRELATION]
    # An amount has a smooth effect. Serial numbers may have one too, where the subjects were sorted.
    is_serial = distinct[0] <= 1 and np.ptp(distinct) < len(distinct) and is_contiguous and any(correlations)
    roughness = np.median([association.compute_roughness(label.codes, v) for v in (target, *clustered)])
    is_label = label.is_categorical or is_serial or roughness >= MIN_ROUGHNESS
    has_many_groups = len(sizes) >= MANY_GROUPS
    is_strong = correlation >= STRONG_CORRELATION and (label.is_categorical or len(values) >= 3 * len(sizes))
    is_panel = any(_is_occasion(label.codes, other.codes, int(sizes.max())) for other in (target, *others))
    has_attribute = has_many_groups and max(correlations, default=0) > 0.999
    signs = [is_contiguous, is_panel, bool(clustered), has_attribute, is_strong, has_many_groups]
    # Where a panel's subjects outnumber its occasions, they are no factor of a designed experiment.
    is_wide_panel = is_panel and len(sizes) > 2 * sizes.max()
    is_numbered = is_regular and is_contiguous and not label.is_categorical  # a factor's levels have names
    has_evidence = sum(signs) >= 3 or (is_strong and has_many_groups) or is_wide_panel or is_numbered
    return sum(signs) + is_contiguous + correlation if is_named or (is_label and has_evidence) else 0.0


def _is_alias(label: Variable, other: Variable) -> bool:
    """Return whether `other` is `label` itself or renames it, as a team's code does its name."""
    codes = association.select_complete_rows(label.codes, other.codes)
    return not has_fractions(other.values) and association.is_bijection(*codes)


def _is_occasion(groups: Array, codes: Array, max_group_size: int) -> bool:
    """Return whether `codes` are like a panel's year: distinct within a group, and shared among `groups`."""
    groups, codes = association.select_complete_rows(groups, codes)
    repeat_count = len(groups) - count_distinct(groups, codes)
    is_shared = count_distinct(codes) <= min(2 * max_group_size, len(codes) / 2)
    return bool(is_shared and repeat_count < 0.02 * (len(groups) - count_distinct(groups)))
