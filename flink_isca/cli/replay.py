"""`flink-isca replay`"""

from pathlib import Path

import click

from flink_isca.cli.options import Config, event_options
from flink_isca.cli.signals import interrupt_on_termination
from flink_isca.cli.verdicts import prints_comparison
from flink_isca.kafka.topic import locate
from flink_isca.replay.candidates import candidates
from flink_isca.replay.result import Comparison

_PLACE = "a record time, an offset, or partition:offset,..."


@click.command()
@click.argument("source", metavar="INPUT")
@event_options()
@click.option(
    "--shadow",
    "shadows",
    multiple=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="A candidate: TOML that is layered over the live settings. Repeatable.",
)
@click.option(
    "--sweep",
    "sweeps",
    multiple=True,
    metavar="SECTION.NAME=A,B,C",
    help="A candidate for each value. Several sweeps give every combination.",
)
@click.option("--outcome", metavar="FIELD", help="A click or a purchase, for clusters to separate.")
@click.option("--verify", metavar="OUT", help="Check the replay against what the job published.")
@click.option("--from", "start", metavar="PLACE", help=f"Where in a topic to start: {_PLACE}")
@click.option("--to", "end", metavar="PLACE", help="The first place that is left out.")
@prints_comparison
def replay(
    source: str,
    config: Config,
    shadows: list[Path],
    sweeps: list[str],
    outcome: str | None,
    verify: str | None,
    start: str | None,
    end: str | None,
) -> Comparison:
    """Try other settings on past events, and compare them with the live ones.

    INPUT is kafka://host:port/topic, a file, a folder or -. Nothing is written or committed.
    """
    if not (shadows or sweeps or verify):
        raise click.UsageError("Give --shadow, --sweep or --verify.")
    live, place = config.settings(), locate(source)
    tried = candidates(config.settings_with, shadows, sweeps)
    interrupt_on_termination()

    from flink_isca.cli.progress import progress_bar
    from flink_isca.replay import playback

    with progress_bar() as show:
        request = playback.Request(place, tried, outcome, start, end, verify)
        return playback.replay(request, live, show)
