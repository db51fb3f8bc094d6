"""`flink-isca assign`"""

from pathlib import Path

import click

from flink_isca.cli.options import Config, config_options
from flink_isca.cli.sources import ABOUT_OUT, consumer_of, latest


@click.command(epilog=ABOUT_OUT)
@click.argument("out")
@click.argument("file", type=click.Path(path_type=Path))
@config_options("input.key", "input.id")
def assign(out: str, file: Path, config: Config) -> None:
    """Print the cluster and segment of each event in FILE, as CSV."""
    from flink_isca.analysis.assigned_file import assign_file
    from flink_isca.analysis.frames import to_csv

    batches = assign_file(latest(consumer_of(out, config)), file, config.settings())
    for number, frame in enumerate(batches):
        click.echo(to_csv(frame, header=not number).encode(), nl=False)
