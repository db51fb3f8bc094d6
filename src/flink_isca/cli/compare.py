"""`flink-isca compare`"""

from pathlib import Path

import click

from flink_isca.cli.options import Config, config_options
from flink_isca.cli.verdicts import prints_comparison
from flink_isca.errors import InputError
from flink_isca.replay.result import Comparison


@click.command()
@click.argument("live")
@click.argument("other", required=False)
@config_options()
@prints_comparison
def compare(live: str, other: str | None, config: Config) -> Comparison:
    """Compare each key's newest summary in two topics or folders.

    OTHER is by default where `run --shadow` writes beside LIVE.
    """
    from flink_isca.consumer import Consumer
    from flink_isca.replay import outputs

    kafka = config.settings().kafka
    first = Consumer(live, kafka)
    beside = first.place / "shadow" if isinstance(first.place, Path) else f"{live}.shadow"
    second = Consumer(other or beside, kafka)
    summaries = first.latest(), second.latest()
    for consumer, newest in zip((first, second), summaries, strict=True):
        if not newest:
            raise InputError(f"{consumer.place} has no summaries.")
    return outputs.compare(*summaries, second.place.name)
