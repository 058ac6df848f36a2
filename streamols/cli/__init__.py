"""The `streamols` command. Heavy libraries are imported only by the command that needs them."""

import gc
import os
import sys
from collections.abc import Sequence


def run(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status. A failure is one message, never a traceback."""
    import click

    from streamols.cli.commands import streamols
    from streamols.cli.terminal import tell, tell_error

    try:
        # On Windows click would expand patterns itself, those meant for columns too.
        status = streamols.main(
            arguments, "streamols", standalone_mode=False, windows_expand_args=False
        )
        sys.stdout.flush()
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except (click.Abort, KeyboardInterrupt):
        return 130
    except BrokenPipeError:
        return 141
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        tell(f"Error: {place}{error.strerror or error}")
    except (ValueError, ModuleNotFoundError) as error:
        tell_error(error)
    except Exception as error:
        if os.environ.get("STREAMOLS_TRACEBACK"):
            raise
        tell(f"Error: {type(error).__name__}: {error} (STREAMOLS_TRACEBACK=1 shows where)")
    else:
        return status or 0
    return 1


def main() -> None:
    # Collecting during the imports, and again at exit, is a good part of a small fit's time.
    gc.set_threshold(200_000)
    # Idle BLAS threads would spin on the cores that parse, and imports would stall the reader.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    # Times are stored in UTC, so a zone that polars does not know, such as +05:30, changes nothing.
    os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")
    sys.setswitchinterval(2e-4)
    status = run()
    gc.freeze()
    try:
        sys.stdout.flush()
    except OSError:  # Python would report it again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(status)
