"""`flink-isca replay` and `flink-isca compare`, which print the same kind of result."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from flink_isca.cli.options import Config, config_options, event_options
from flink_isca.cli.signals import interrupt_on_termination
from flink_isca.cli.sources import consumer_of, latest
from flink_isca.errors import InputError
from flink_isca.kafka.topic import locate
from flink_isca.replay.candidates import candidates
from flink_isca.replay.result import Comparison

FAILED = 3  # 1 is an error and 2 a wrong command line
_FAILING = {"worse": {"worse"}, "different": {"worse", "different", "better"}}
_PLACE = "a Kafka timestamp, an offset, or partition:offset,..."


def prints_comparison(command: Callable[..., Comparison]) -> Callable[..., None]:
    @click.option("--json", "as_json", is_flag=True, help="Print the whole comparison.")
    @click.option("--csv", "as_table", is_flag=True, help="Print a row for each variant.")
    @click.option(
        "--fail-on",
        type=click.Choice(list(_FAILING)),
        help=f"Exit with {FAILED} if the verdict is worse, or if it is anything but same.",
    )
    @functools.wraps(command)
    def printing(as_json: bool, as_table: bool, fail_on: str | None, **options: Any) -> None:
        if as_json and as_table:
            raise click.UsageError("Choose --json or --csv.")
        comparison = command(**options)

        from flink_isca.cli.comparison import as_csv, show

        if as_json or as_table:
            text = f"{comparison.to_json()}\n" if as_json else as_csv(comparison)
            click.echo(text.encode(), nl=False)
        else:
            show(comparison, options.get("all_alerts", False))
        unverified = comparison.verification and comparison.verification.difference
        if unverified or comparison.verdict in _FAILING.get(fail_on or "", ()):
            raise click.exceptions.Exit(FAILED)

    return printing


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
@click.option(
    "--alerts", "all_alerts", is_flag=True, help="List every alert, and not the last few."
)
@click.option(
    "--incidents",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A table of known incidents (key, start, end), on which to score each side's alerts.",
)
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
    all_alerts: bool,
    incidents: Path | None,
    verify: str | None,
    start: str | None,
    end: str | None,
) -> Comparison:
    """Try other settings on past events, and compare them with the live ones.

    INPUT is kafka://host:port/topic, a file, a folder or -. Nothing is written or committed.
    """
    if not (shadows or sweeps or verify or all_alerts or incidents):
        raise click.UsageError("Give --shadow, --sweep or --verify, or --alerts or --incidents.")
    live, place = config.settings(), locate(source)
    tried = candidates(config.settings_with, shadows, sweeps)
    interrupt_on_termination()

    from flink_isca.cli.progress import progress_bar
    from flink_isca.replay import playback

    with progress_bar() as show:
        request = playback.Request(place, tried, outcome, start, end, verify, incidents)
        return playback.replay(request, live, show)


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
