"""A progress bar, on standard error."""

from collections.abc import Generator, Iterable

from rich.console import Console
from rich.markup import escape
from rich.progress import MofNCompleteColumn, Progress

from boxdecode.cli.text import printable


def tracked[Item](items: Iterable[Item], total: int | None, description: str) -> Generator[Item]:
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    progress = Progress(*columns, console=console, redirect_stdout=False, transient=console.is_terminal)
    with progress:
        yield from progress.track(items, total, description=escape(printable(description)))
