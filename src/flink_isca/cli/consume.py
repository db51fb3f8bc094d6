"""`flink-isca consume`"""

import contextlib
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from flink_isca.cli.options import Config, config_options
from flink_isca.cli.signals import interrupt_on_termination

if TYPE_CHECKING:
    from flink_isca.consumer import Consumer


@click.command()
@click.argument("out")
@click.option("--json", "as_json", is_flag=True, help="Print one message on each line.")
@click.option("--latest", is_flag=True, help="Of what is there now, only each key's newest.")
@click.option("--bounded", is_flag=True, help="Stop at a topic's present end.")
@click.option("--rejected", is_flag=True, help="Read the rejected records.")
@click.option("--assignments", is_flag=True, help="Read each event's cluster, as JSON.")
@config_options()
def consume(
    out: str,
    as_json: bool,
    latest: bool,
    bounded: bool,
    rejected: bool,
    assignments: bool,
    config: Config,
) -> None:
    """Show the committed summaries in OUT, a topic or a folder."""
    from flink_isca.consumer import Consumer

    interrupt_on_termination()
    consumer = Consumer(out, config.settings().kafka)
    follow = not bounded and not isinstance(consumer.place, Path)
    with contextlib.suppress(KeyboardInterrupt):
        if assignments or (rejected and as_json):
            _print(consumer.lines("assignments" if assignments else "rejected", follow))
        elif rejected:
            _show_rejected(consumer, follow)
        elif as_json:
            _print(_summary_lines(consumer, latest, follow))
        else:
            from flink_isca.cli.live import show_live

            show_live(consumer.updates(follow))


def _print(lines: Iterable[bytes | None]) -> None:
    for line in filter(None, lines):
        click.echo(line)


def _summary_lines(consumer: "Consumer", latest: bool, follow: bool) -> Iterable[bytes]:
    from flink_isca.consumer import newest
    from flink_isca.model.summary import Summary

    updates = consumer.updates(follow)
    if latest:
        yield from (summary.to_json().encode() for summary in newest(updates).values())
    yield from (message.to_json().encode() for message in updates if isinstance(message, Summary))


def _show_rejected(consumer: "Consumer", follow: bool) -> None:
    from rich.console import Console

    from flink_isca.cli.tables import plain_text

    console = Console()
    for record in consumer.rejected(follow):
        where = " ".join(f"{name} {value}" for name, value in record.position.items())
        console.print(plain_text(f"{where}: {record.reason}"), soft_wrap=True)
        console.print(plain_text(f"    {record.record[:200]}", "dim"), soft_wrap=True)
