"""A progress bar on stderr, where that is a terminal."""

import contextlib
import logging
import sys
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeRemainingColumn


@contextlib.contextmanager
def progress_bar() -> Iterator[Callable[[float, int], None]]:
    """Call what it gives with the share that is done and the number of events so far."""
    columns = BarColumn(), TaskProgressColumn(), "{task.description}", TimeRemainingColumn()
    console = Console(stderr=True)
    bar = Progress(
        *columns,
        console=console,
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
        disable=not console.is_terminal,
    )
    task = bar.add_task("", total=1)
    with bar, contextlib.ExitStack() as stack:
        # The bar has replaced stderr with a stream that prints above it.
        for handler in logging.getLogger("flink_isca").handlers:
            if isinstance(handler, logging.StreamHandler) and (
                old := handler.setStream(sys.stderr)
            ):
                stack.callback(handler.setStream, old)
        yield lambda done, events: bar.update(
            task, completed=done, description=f"{events:,} events"
        )
