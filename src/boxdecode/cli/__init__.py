"""The `boxdecode` command. Heavy modules load inside each command, so that `--help` is quick."""

import io
import sys
import warnings

import click

from boxdecode.cli.commands import boxdecode
from boxdecode.cli.text import complain
from boxdecode.errors import BoxDecodeError

USAGE_ERROR, INTERRUPTED = 2, 130


def _show_warning(message: Warning | str, *_where: object, **_how: object) -> None:
    """Without a line of source, which means nothing to the command's user."""
    complain(f"warning: {message}")


def main(arguments: list[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A device's console may be ASCII.
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            return int(boxdecode.main(arguments, "boxdecode", standalone_mode=False) or 0)
    except click.exceptions.NoArgsIsHelpError as help_page:
        print(help_page.format_message(), file=sys.stderr)
    except click.ClickException as error:
        complain(error.format_message())
    except BoxDecodeError as error:
        complain(str(error))
    except OSError as error:
        complain(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except MemoryError:
        complain("there is not enough memory for this input")
    except click.Abort:
        return INTERRUPTED
    return USAGE_ERROR
