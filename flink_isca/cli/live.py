"""The table of each key's newest summary, redrawn as messages come."""

import contextlib
import time
from collections.abc import Iterator

from rich.console import Console
from rich.live import Live
from rich.text import Text

from flink_isca.alerts import AlertRecord
from flink_isca.cli.tables import overview, plain_text
from flink_isca.consumer import Update
from flink_isca.model.summary import Summary

_SECONDS_BETWEEN_PRINTS = 5  # where the output is no terminal, and so cannot be redrawn


def show_live(updates: Iterator[Update]) -> None:
    console = Console()
    current: dict[str, Summary] = {}
    if console.is_terminal:
        with Live(console=console, auto_refresh=False, transient=True) as live:
            for _ in _catch_ups(updates, current):
                live.update(overview(current, console.width, console.height), refresh=True)
        console.print(overview(current, console.width, None))
        return
    shown, due = None, 0.0
    for _ in _catch_ups(updates, current):
        if current != shown and time.monotonic() >= due:
            console.print(overview(current, console.width, None))
            shown, due = dict(current), time.monotonic() + _SECONDS_BETWEEN_PRINTS
    if current != shown:
        console.print(overview(current, console.width, None))


def alert_line(record: AlertRecord) -> Text:
    when = (
        f"{record.time:%Y-%m-%d %H:%M:%S} UTC" if record.time else f"event {record.events or 0:,}"
    )
    return plain_text(f"{when}  {record.type}  {record.text}")


def _catch_ups(updates: Iterator[Update], current: dict[str, Summary]) -> Iterator[None]:
    """Keep `current` up to date, and pause whenever the reader has caught up, until Ctrl-C."""
    with contextlib.suppress(KeyboardInterrupt):
        for update in updates:
            if update is None:
                yield
            elif isinstance(update, Summary):
                current[update.key] = update
            else:
                current.pop(update.key, None)
