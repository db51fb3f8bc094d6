"""`flink-isca compare`"""

from pathlib import Path

import click

from flink_isca.cli.options import Config, config_options
from flink_isca.cli.sources import consumer_of, latest
from flink_isca.cli.verdicts import prints_comparison
from flink_isca.errors import InputError
from flink_isca.replay.result import Comparison


@click.command()
@click.argument("live")
@click.argument("other", required=False)
@config_options()
@prints_comparison
def compare(live: str, other: str | None, config: Config) -> Comparison:
    """Compare each key's newest summary in two outputs.

    Each is a topic, a folder or a file of messages. OTHER is by default where `run --shadow` writes
    beside LIVE.
    """
    from flink_isca.replay import outputs

    first = consumer_of(live, config)
    if other is None and isinstance(first.place, Path):
        other = str(first.place / "shadow")
        if not Path(other).is_dir():
            raise InputError(f"There is no {other}, so name a second output to compare with.")
    second = consumer_of(other or f"{live}.shadow", config)
    return outputs.compare(latest(first), latest(second), second.place.name)
