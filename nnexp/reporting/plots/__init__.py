"""Draws the figures of stored results and encodes them. Each kind yields the figures that its data allow."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from nnexp.analysis.groups import STOPPING, Group, group_cells
from nnexp.analysis.study import Study, build_study
from nnexp.errors import InputError
from nnexp.reporting.plots import (
    curves,
    network_diagram,
    pruning_paths,
    ranks,
    saturation,
    solved,
    sparsity,
    sweeps,
    tuning,
)
from nnexp.reporting.plots.canvas import Drawing, use_figure_style
from nnexp.reporting.plots.plotted_cells import PlotOptions
from nnexp.reporting.plots.rendering import RenderedFigure, render_figure
from nnexp.store.results import Results

STUDY_KINDS = {
    "ranks": ranks.draw_ranks,
    "profile": ranks.draw_profiles,
    "tuning": tuning.draw_tuning_curves,
    "trials": tuning.draw_trial_ranks,
    "convergence": curves.draw_convergence,
}
EXPERIMENT_KINDS = {"sparsity": sparsity.draw_sparsity}
GROUP_KINDS = {
    "curves": curves.draw_learning_curves,
    "solved": solved.draw_solved_fraction,
    "sweep": sweeps.draw_sweeps,
    "slopes": curves.draw_slopes,
    "saturation": saturation.draw_saturation,
    "path": pruning_paths.draw_paths,
    "network": network_diagram.draw_networks,
}
MAX_NAME_LENGTH = 100


@dataclass(frozen=True)
class NamedStudy:
    name: str
    directory: Path  # of its experiment, or of all its experiments
    study: Study


def find_studies(all_results: Sequence[Results], errors: dict[str, str]) -> list[NamedStudy]:
    """Return each experiment's study, and one of all together if only that has several data sets.

    `errors` receives, by the name of each experiment without a study, the cause.
    """
    studies = []
    for results in all_results:
        try:
            studies.append(NamedStudy(results.name, results.directory, build_study(results.cells)))
        except InputError as error:
            errors[results.name] = str(error)
    if len(all_results) > 1 and not any(each.study.has_ranking for each in studies):
        with suppress(InputError):
            if (study := build_study([cell for each in all_results for cell in each.cells])).has_ranking:
                studies.append(NamedStudy("summary", all_results[-1].directory.parent, study))
    return studies


@dataclass
class FigureRenderer:
    """Renders figures of `kinds`. One that fails adds a message to `failures` and affects no other kind."""

    kinds: Sequence[str]
    file_format: str
    options: PlotOptions
    failures: list[str] = field(default_factory=list)
    _name_counts: Counter[str] = field(default_factory=Counter)

    def render_study(self, named: NamedStudy) -> Iterator[RenderedFigure]:
        for kind in filter(STUDY_KINDS.__contains__, self.kinds):
            draw = partial(STUDY_KINDS[kind], named.study)
            yield from self._render(kind, named.name, [named.name], draw)

    def render_experiment(self, results: Results) -> Iterator[RenderedFigure]:
        for kind in filter(EXPERIMENT_KINDS.__contains__, self.kinds):
            draw = partial(EXPERIMENT_KINDS[kind], group_cells(results.cells), self.options)
            yield from self._render(kind, results.name, [results.name], draw)

    def render_groups(self, results: Results) -> Iterator[tuple[Group, list[RenderedFigure]]]:
        groups = group_cells(results.cells)
        for group in groups:
            tags, figures = [results.name, *_get_group_tags(group, groups)], []
            for kind in filter(GROUP_KINDS.__contains__, self.kinds):
                draw = partial(GROUP_KINDS[kind], group, self.options)
                figures += self._render(kind, group.subject, tags, draw)
            yield group, figures

    def _render(
        self, kind: str, subject: str, tags: list[str], draw: Callable[[], Iterator[Drawing]]
    ) -> list[RenderedFigure]:
        figures = []
        with use_figure_style():
            try:
                for drawing in draw():
                    name = self._reserve_name([*tags, kind, *drawing.text.tags])
                    figures.append(render_figure(drawing, self.file_format, name))
            except Exception as error:  # plugins store arbitrary arrays, so no list of errors is complete
                cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
                self.failures.append(f"cannot draw the {kind} figure of {subject}: {cause}")
        return figures

    def _reserve_name(self, parts: list[str]) -> str:
        name = re.sub(r"[^\w.-]+", "_", "-".join(parts))[:MAX_NAME_LENGTH]
        self._name_counts[name.casefold()] += 1
        count = self._name_counts[name.casefold()]
        return name if count == 1 else f"{name}-{count}"


def _get_group_tags(group: Group, groups: Sequence[Group]) -> list[str]:
    """Return what distinguishes `group` among `groups`: its data, and parts of its stopping rule."""
    tags = [group.data] if len({each.data for each in groups}) > 1 else []
    rules = [g.cells[0].info.settings for g in groups if g.compares_convergence and g.data == group.data]
    for name in STOPPING if group.compares_convergence else ():
        if len({rule.get(name) for rule in rules}) > 1:
            tags.append(str(group.cells[0].info.settings.get(name)))
    return tags
