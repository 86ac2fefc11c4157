"""All text output. Names from a model or a plugin reach the screen as plain text."""

import io
import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from .report import CommandError

_UNLIMITED_WIDTH = 1_000_000


def printable(text: object) -> str:
    """`text` on one line, with control characters such as ESC spelled out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def say(line: str = "") -> None:
    print(printable(line))


def complain(message: str, kind: str = "error") -> None:
    print(f"armnn: {kind}: {printable(message)}", file=sys.stderr)


def describe(error: Exception) -> str:
    """The message for an error. One that nobody raised on purpose keeps its type."""
    from armnn_core import ArmnnException

    if hasattr(error, "format_message"):  # A usage error of Typer's.
        return " ".join(error.format_message().split())
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, CommandError | ArmnnException):
        return str(error)
    return f"{type(error).__name__}: {error} (armnn --traceback ... shows where)"


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns; those whose heading starts with ">" align right.

    On a screen long cells wrap. In a pipe each row stays one line.
    """
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    grid = Table(box=None, pad_edge=False)
    for heading in headings:
        numeric = heading.startswith(">")
        grid.add_column(
            heading.lstrip(">"),
            justify="right" if numeric else "left",
            overflow="fold",
            no_wrap=numeric,
        )
    for row in rows:
        grid.add_row(*(Text(printable(cell)) for cell in row))
    console = Console(width=None if sys.stdout.isatty() else _UNLIMITED_WIDTH)
    with console.capture() as capture:
        console.print(grid)
    for line in capture.get().splitlines():
        print(line.rstrip())


@contextmanager
def progress(title: str, total: int) -> Iterator[Callable[[], None]]:
    """A bar on standard error, if that is a screen. Call what it yields after each item."""
    if total < 2 or not sys.stderr.isatty():
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(title, total=total)
        yield lambda: bar.advance(task)


class _Warnings(logging.Handler):
    """Shows each different warning once."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._seen: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self._seen:
            self._seen.add(message)
            complain(message, "warning")


@contextmanager
def session() -> Iterator[None]:
    """Route the runtime's warnings through `complain`, and let any encoding carry any name."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    logger, handler = logging.getLogger("armnn"), _Warnings()
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
