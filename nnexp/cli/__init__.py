"""The command line. Each command imports what it needs when it is called, so that `--help` is instant."""

import gc
import os
import sys
from contextlib import suppress
from typing import NoReturn

import click

from nnexp.cli import evaluate, figures, init, inventory, listing, models, run, table
from nnexp.cli.streams import open_closed_streams, print_message
from nnexp.errors import InputError, RunsFailed
from nnexp.version import __version__

MAX_PRINTED_ERROR_COUNT = 50


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="nnexp")
def commands() -> None:
    """Train, prune and compare small neural networks over many seeds. Start with: nnexp run xor"""


for command in (
    run.run,
    table.table,
    figures.plot,
    figures.report,
    init.init,
    models.export,
    models.predict,
    evaluate.evaluate,
    evaluate.explain,
    inventory.show_status,
    inventory.delete_results,
    listing.list_,
):
    commands.add_command(command)


def main() -> NoReturn:
    open_closed_streams()
    # Each run has one BLAS thread, and starting more costs time. This must come before NumPy's import.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    # pyarrow's allocator would start a thread on import, and a process with threads cannot fork workers.
    os.environ.setdefault("JE_ARROW_MALLOC_CONF", "background_thread:false")
    gc.set_threshold(200_000, 20, 20)  # imports make many objects and no garbage
    status = _run_command()
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    # Every file is closed by now. Finalising Numba would take a tenth of a second, and after Ctrl-C a
    # thread may still be inside a kernel.
    os._exit(status)


def _run_command() -> int:
    try:
        commands.main(prog_name="nnexp", standalone_mode=False)
        sys.stdout.flush()
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except click.Abort, KeyboardInterrupt:
        return 130
    except InputError as error:
        print_message("\n".join(error.args[:MAX_PRINTED_ERROR_COUNT]))
        if len(error.args) > MAX_PRINTED_ERROR_COUNT:
            print_message(f"... and {len(error.args) - MAX_PRINTED_ERROR_COUNT:,} more errors.")
        return 2
    except RunsFailed as error:
        print_message(str(error))
        return 1
    except UnicodeEncodeError as error:  # such as a path under an ASCII locale
        print_message(f"the encoding {error.encoding} cannot represent {error.object!a}. Set PYTHONUTF8=1.")
        return 2
    except BrokenPipeError:
        return 1
    except OSError as error:
        print_message(f"{error.filename or 'cannot continue'}: {error.strerror or error}.")
        return 2 if error.filename else 1
    return 0
