"""Commands between summaries and tables: `export`, `anchors` and `assign`."""

from pathlib import Path

import click

from flink_isca.cli.options import Config, check_replacing, config_options, output_option
from flink_isca.cli.sources import ABOUT_OUT, consumer_of, key_option, latest
from flink_isca.errors import InputError


@click.command(epilog=ABOUT_OUT)
@click.argument("out")
@key_option
@click.option("--clusters", "level", flag_value="clusters", help="A row for each cluster.")
@click.option(
    "--training-set",
    "level",
    flag_value="training set",
    help="Only each cluster's centre, its weight, and its key as the class.",
)
@click.option(
    "--entities", "level", flag_value="entities", help="A row for each entity, with its persona."
)
@output_option("--output", (".xlsx", ".csv"), "A workbook or a .csv file. Default: print CSV.")
@click.option("--force", is_flag=True, help="Replace the file, and lose any edits in it.")
@config_options()
def export(
    out: str,
    keys: tuple[str, ...],
    level: str | None,
    output: Path | None,
    force: bool,
    config: Config,
) -> None:
    """Write the newest segments in OUT as a table."""
    check_replacing(output, force)

    from flink_isca.analysis import frames

    summaries = latest(consumer := consumer_of(out, config), keys)
    if level != "entities":
        frame = frames.to_frame(summaries, "clusters" if level else "segments")
    elif any(summary.entity for summary in summaries.values()):
        frame = frames.entity_table(consumer.entity_frame(), summaries)
    else:
        raise InputError(f"{consumer} has clusters of events. For entities, run with --entity.")
    if level == "training set":
        kept = [name for name in frame.columns if not frames.is_own(name)]
        frame = frame[[*kept, "key", "weight"]]
    if output:
        frames.write_table(frame, output, level or "segments")
        click.echo(f"Wrote {len(frame):,} rows to {output}", err=True)
    else:
        click.echo(frames.to_csv(frame).encode(), nl=False)


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@config_options("input.features")
def anchors(file: Path, config: Config) -> None:
    """Print the rows of an edited export as anchors, to add to a settings file."""
    from flink_isca.analysis import anchors_toml, read_anchors

    settings = config.settings()
    found = read_anchors(file, settings.input.features, settings.file)
    click.echo(anchors_toml(found).encode(), nl=False)


@click.command(epilog=ABOUT_OUT)
@click.argument("out")
@click.argument("file", type=click.Path(path_type=Path))
@config_options("input.key", "input.id")
def assign(out: str, file: Path, config: Config) -> None:
    """Print the cluster and segment of each event in FILE, as CSV."""
    from flink_isca.analysis.assignment import assign_file
    from flink_isca.analysis.frames import to_csv

    batches = assign_file(latest(consumer_of(out, config)), file, config.settings())
    for number, frame in enumerate(batches):
        click.echo(to_csv(frame, header=not number).encode(), nl=False)
