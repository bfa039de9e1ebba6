"""The steps of `run`, shared by the command line and the Python interface."""

from collections.abc import Sequence

from nnexp.analysis.best import select_trials
from nnexp.config.cells import Experiment
from nnexp.config.documents import Config
from nnexp.config.experiments import read_experiments
from nnexp.config.sweeps import Overrides
from nnexp.errors import ErrorCollector, Notify
from nnexp.execution.runner import ExperimentRunner, RunOptions
from nnexp.plugins import registry
from nnexp.reporting.tables.render import View, render_results
from nnexp.store.results import Results
from nnexp.store.saved_tables import SAVED_TABLE_FORMATS, remove_stale_tables, save_table
from nnexp.store.stored_cell import StoredCell

MAX_JOB_COUNT = 9999


def plan_runs(
    configs: Sequence[Config],
    overrides: Overrides,
    options: RunOptions,
    notify: Notify,
    errors: ErrorCollector,
) -> ExperimentRunner:
    """Validate all input and find the missing runs. Raises its errors together with those in `errors`."""
    if not configs:
        errors.append("give at least one config.")
    _check_options(options, errors)
    experiments = read_experiments(configs, overrides, registry.load_registry(options.plugin_paths), errors)
    if not options.quiet:
        datasets = dict.fromkeys(cell.dataset for experiment in experiments for cell in experiment.cells)
        warnings = [
            f"{dataset.name}: {warning}" for dataset in datasets for warning in dataset.get_warnings()
        ]
        for warning in dict.fromkeys([*warnings, *(w for each in experiments for w in each.warnings)]):
            notify(warning)
    return ExperimentRunner(experiments, options, notify)


def _check_options(options: RunOptions, errors: ErrorCollector) -> None:
    """The values are unchecked: they come from a Python caller, or are text that was no integer."""
    job_count, shard, directory = options.job_count, options.shard, options.output_directory
    if job_count is not None and not (_is_integer(job_count) and 1 <= job_count <= MAX_JOB_COUNT):
        errors.append(f"--jobs {job_count}: give an integer from 1 to {MAX_JOB_COUNT}.")
    if shard is not None:
        parts = list(shard) if isinstance(shard, tuple | list) else [shard]
        if not (len(parts) == 2 and all(map(_is_integer, parts)) and 1 <= parts[0] <= parts[1]):
            text = "/".join(map(str, parts))
            errors.append(f"--shard {text}: give I/N with I from 1 to N, such as 1/4, or (1, 4) in Python.")
    if file := next((path for path in (directory, *directory.parents) if path.is_file()), None):
        errors.append(f"--out {directory}: {file} is a file. Give a directory.")


def _is_integer(value: object) -> bool:
    return hasattr(value, "__index__") and not isinstance(value, bool)


def execute_runs(runner: ExperimentRunner, command: str) -> list[Results]:
    """Record `command`, compute the missing runs, and save the table of each complete, unmodified config.

    Under `trials`, the evaluation runs of the selected trials follow the tuning runs.
    Call `runner.raise_failures` afterwards.
    """
    runner.record_plans(command)
    for history in runner.histories.values():
        remove_stale_tables(history, runner.notify)
    runner.compute_missing_runs()
    all_results = runner.get_results()
    selections = [
        (experiment, cell.info.id)
        for results, experiment in zip(all_results, runner.experiments, strict=True)
        # Of several shards, the one that finishes last runs the evaluation.
        if experiment.evaluation_seed_count and (not runner.options.shard or _is_tuned(results, experiment))
        for cell in select_trials(results.cells)
    ]
    if selections:
        runner.request_evaluation_runs(selections)
        runner.compute_missing_runs()
        all_results = runner.get_results()
    for results, experiment in zip(all_results, runner.experiments, strict=True):
        evaluated_ids = {cell.info.id for cell in results.cells if _is_evaluated(cell)}
        selected_ids = {cell_id for each, cell_id in selections if each is experiment}
        is_complete = _is_tuned(results, experiment) and selected_ids <= evaluated_ids
        if is_complete and not (experiment.has_overrides or experiment.has_seed_override):
            _save_tables(results, runner.notify)
    return all_results


def _is_tuned(results: Results, experiment: Experiment) -> bool:
    """Return whether `results` has every run of `experiment`, evaluation runs aside."""
    return sum(not cell.missing_run_count for cell in results.cells) == len(experiment.cells)


def _is_evaluated(cell: StoredCell) -> bool:
    return cell.has_evaluation_runs and not cell.missing_evaluation_run_count


def _save_tables(results: Results, notify: Notify) -> None:
    for name, output_format in SAVED_TABLE_FORMATS.items():
        content = "".join(render_results([results], View(), output_format)).encode(errors="replace")
        save_table(results.directory / name, content, [cell.info.id for cell in results.cells], notify)
