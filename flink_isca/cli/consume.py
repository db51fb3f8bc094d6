"""`flink-isca consume`"""

import contextlib
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from flink_isca.alerts import AlertRecord
from flink_isca.cli.options import Config, config_options
from flink_isca.cli.signals import interrupt_on_termination
from flink_isca.cli.sources import ABOUT_OUT, consumer_of
from flink_isca.model.summary import Summary

if TYPE_CHECKING:
    from flink_isca.consumer import Consumer


@click.command(epilog=ABOUT_OUT)
@click.argument("out")
@click.option("--json", "as_json", is_flag=True, help="Print one message on each line.")
@click.option("--latest", is_flag=True, help="Of what is there now, only the newest of each.")
@click.option("--bounded", is_flag=True, help="Stop at a topic's present end.")
@click.option("--rejected", is_flag=True, help="Read the rejected records.")
@click.option("--assignments", is_flag=True, help="Read each event's cluster, as JSON.")
@click.option("--alerts", is_flag=True, help="Read the alerts. With --latest, those in force.")
@click.option("--entities", is_flag=True, help="Read each entity's segment, as JSON.")
@config_options()
def consume(
    out: str,
    as_json: bool,
    latest: bool,
    bounded: bool,
    rejected: bool,
    assignments: bool,
    alerts: bool,
    entities: bool,
    config: Config,
) -> None:
    """Show the committed summaries in OUT."""
    interrupt_on_termination()
    consumer = consumer_of(out, config)
    follow = not bounded and not isinstance(consumer.place, Path)
    with contextlib.suppress(KeyboardInterrupt):
        if alerts:
            records = consumer.alert_news(follow) if latest else consumer.alert_updates(follow)
            _show_alerts(filter(None, records), as_json or not sys.stdout.isatty())
        elif entities:
            _print(consumer.entity_news(follow) if latest else consumer.lines("entities", follow))
        elif assignments or (rejected and as_json):
            _print(consumer.lines("assignments" if assignments else "rejected", follow))
        elif rejected:
            _show_rejected(consumer, follow)
        elif as_json:
            updates = consumer.news(follow) if latest else consumer.updates(follow)
            _print(each.to_json().encode() for each in updates if isinstance(each, Summary))
        else:
            from flink_isca.cli.live import show_live

            show_live(consumer.news(follow))


def _print(lines: Iterable[bytes | None]) -> None:
    for line in filter(None, lines):
        click.echo(line)


def _show_alerts(records: Iterable[AlertRecord], as_json: bool) -> None:
    if as_json:
        _print(record.to_json().encode() for record in records)
        return
    from flink_isca.cli.live import alert_line

    for record in records:
        click.secho(alert_line(record).plain, fg="red" if record.state == "raised" else "green")


def _show_rejected(consumer: "Consumer", follow: bool) -> None:
    from flink_isca.cli.tables import plain_text

    count = 0
    for record in consumer.rejected(follow):
        click.echo(plain_text(f"{record.where}: {record.reason}").plain)
        click.secho(plain_text(f"    {record.record[:200]}").plain, dim=True)
        count += 1
    click.echo(f"{count:,} rejected.", err=True)
