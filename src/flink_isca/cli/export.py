"""`flink-isca export`, and `flink-isca anchors`, which reads an export back."""

from pathlib import Path

import click

from flink_isca.cli.options import Config, config_options
from flink_isca.cli.sources import key_option, latest


@click.command()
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
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A .csv or .xlsx file. Without it, CSV is printed.",
)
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
    """Write the newest segments in OUT as a table.

    OUT is a topic, a folder, a file of messages or - (standard input).
    """
    if output and output.exists() and not force:
        raise click.ClickException(f"{output} exists. Choose a new name, or pass --force.")

    from flink_isca.analysis import frames

    frame = frames.to_frame(latest(out, config, keys), "clusters" if level else "segments")
    if level == "training set":
        kept = [name for name in frame.columns if name not in frames.OWN_COLUMNS]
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
