"""`flink-isca run`"""

import contextlib
from pathlib import Path

import click

from flink_isca.cli.options import Config, event_options
from flink_isca.cli.signals import interrupt_on_termination
from flink_isca.java.process import is_submitted
from flink_isca.kafka.topic import Topic, locate
from flink_isca.settings import overrides_in


@click.command()
@click.argument("source", metavar="INPUT")
@click.option("--output", required=True, metavar="OUT", help="A topic's address, or a folder.")
@event_options("job.parallelism")
@click.option(
    "--checkpoints",
    metavar="DIR",
    help="Where state is kept and resumed from, in a subfolder for each output.",
)
@click.option("--savepoint", metavar="PATH", help="Resume from this instead.")
@click.option(
    "--from",
    "start",
    default="earliest",
    show_default=True,
    metavar="PLACE",
    help="Where a first start reads from: earliest, latest, a time, or partition:offset,...",
)
@click.option(
    "--shadow",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also run with this TOML file on top of the settings, writing to OUT.shadow.",
)
@click.option("--bounded", is_flag=True, help="Stop once the topic's present end has been read.")
@click.option(
    "--force",
    is_flag=True,
    help="Start afresh, although OUT has summaries, or an earlier OUT left state.",
)
def run(
    source: str,
    output: str,
    config: Config,
    checkpoints: str | None,
    savepoint: str | None,
    start: str,
    shadow: Path | None,
    bounded: bool,
    force: bool,
) -> None:
    """Run the Flink job on INPUT: kafka://host:port/topic, a file or a folder."""
    place, out = locate(source), locate(output)
    if isinstance(place, Topic) and not bounded and is_submitted():
        from flink_isca.flink import submitted

        # Before anything that could fail, since Flink would end the healthy job for it.
        if submitted.is_recovered():
            submitted.rejoin()
            return
    settings = config.settings()
    candidate = config.settings_with(overrides_in(shadow)) if shadow else None
    interrupt_on_termination()

    from flink_isca.flink.embedded import embedded_flink

    topics = isinstance(place, Topic), isinstance(out, Topic)
    with contextlib.nullcontext() if is_submitted() else embedded_flink(settings, *topics) as flink:
        from flink_isca.flink.launch import LaunchOptions
        from flink_isca.flink.run import run_files, run_topic

        options = LaunchOptions(out, checkpoints, savepoint, candidate, force, flink)
        if isinstance(place, Topic):
            run_topic(place, start, bounded, options, settings)
        else:
            run_files(place, options, settings)
