"""The one check by which no output replaces stored results or one of their inputs."""

from pathlib import Path

from nnexp.errors import InputError
from nnexp.paths import encode_path
from nnexp.store.files import STORED_FILE_NAME


def reject_input_overwrite(output: Path | None, *inputs: Path, results_directory: Path | None = None) -> None:
    """Raise InputError if `output` is a stored file, one of `inputs`, or an input of `results_directory`.

    Every command with `-o` calls this first. Results name their data files, configs and plugins.
    """
    if output is None or not output.is_file():
        return
    if STORED_FILE_NAME.fullmatch(output.resolve().name):
        raise InputError(f"-o {output} would overwrite stored results. Choose another file.")
    paths = list(inputs)
    if results_directory is not None:
        from nnexp.store.history import History
        from nnexp.store.results import is_experiment, list_experiments

        directories = list_experiments(results_directory)
        if is_experiment(results_directory):  # the other experiments' inputs are protected too
            directories += list_experiments(results_directory.resolve().parent)
        for history in map(History, directories):
            paths += history.list_input_paths()
            if encode_path(output, history.directory) in history.get_encoded_input_paths():
                paths.append(output)  # a hashed path cannot be decoded, only compared
    for path in paths:
        if path.exists() and output.samefile(path):
            raise InputError(f"-o {output} would overwrite the input {path}. Choose another file.")
