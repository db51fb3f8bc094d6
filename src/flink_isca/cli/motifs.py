"""`flink-isca motifs series` and `flink-isca motifs graph`"""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from flink_isca.cli.options import Command, Config, config_options

if TYPE_CHECKING:
    from flink_isca.motifs import GraphMotifs, SeriesMotifs


@click.group()
def motifs() -> None:
    """Find the typical shapes of time series, or subgraphs of a graph."""


def _output(name: str, suffixes: tuple[str, ...], help: str) -> Callable[[Command], Command]:
    """An option for a file to write, which is checked before the long work and not after it."""

    def check(context: click.Context, option: click.Parameter, file: Path | None) -> Path | None:
        if file and file.suffix.lower() not in suffixes:
            raise click.BadParameter(f"expected a name that ends in {' or '.join(suffixes)}")
        if file and not file.parent.is_dir():
            raise click.BadParameter(f"there is no folder {file.parent}")
        return file

    kind = click.Path(dir_okay=False, path_type=Path)
    return click.option(name, type=kind, metavar=f"FILE{suffixes[0]}", callback=check, help=help)


def _shown(find: Command) -> Command:
    """Add the options that both commands have, and show what `find` returns."""

    @click.argument("file", type=click.Path(allow_dash=True, path_type=Path))
    @click.option("--seed", default=0, help="The same seed gives the same motifs.")
    @click.option("--json", "as_json", is_flag=True, help="Print the motifs as JSON.")
    @_output("--labels", (".csv", ".xlsx"), "Write the motif of every series or subgraph.")
    @_output("--report", (".html", ".htm"), "Write one self-contained page.")
    @click.option("--force", is_flag=True, help="Replace the file of --labels.")
    @functools.wraps(find)
    def command(
        file: Path,
        as_json: bool,
        labels: Path | None,
        report: Path | None,
        force: bool,
        **rest: Any,
    ) -> None:
        if labels and labels.exists() and not force:
            raise click.ClickException(f"{labels} exists. Choose a new name, or pass --force.")
        found = find(file=file, **rest)

        from rich.console import Console

        from flink_isca.analysis.frames import write_table
        from flink_isca.cli.motif_tables import motif_table

        if as_json:
            click.echo(found.to_json().encode())
        else:
            Console().print(motif_table(found))
        if labels:
            write_table(found.to_frame(), labels, "motifs")
            click.echo(f"Wrote {labels}", err=True)
        if report:
            from flink_isca.report.motifs import motifs_page

            report.write_bytes(
                motifs_page(found, f"Motifs of {file.name}").encode(errors="replace")
            )
            click.echo(f"Wrote {report}", err=True)

    return command


@motifs.command()
@click.option("-k", "--k", default=8, show_default=True, help="The number of motifs.")
@click.option("--band", default=0.2, show_default=True, help="The share by which time may shift.")
@click.option("--raw", is_flag=True, help="Compare level and amplitude too, not only shape.")
@click.option("--id", "name", metavar="FIELD", help="The column that names a row's series.")
@click.option("--features", metavar="A,B,C", help="The columns of a row's points, in order.")
@click.option("--window", metavar="SPAN", help="Cut a long table, as by 1d, or by 24 readings.")
@click.option("--step", metavar="SPAN", help="The time between points. Default: the usual gap.")
@click.option("--entity", metavar="FIELD", help="Whose reading it is. Default: `entity`, if any.")
@click.option("--time", metavar="FIELD", help="The time of a reading. Default: `time`.")
@click.option("--value", metavar="FIELD", help="The reading. Default: `value`.")
@_shown
@config_options()
def series(
    file: Path,
    config: Config,
    raw: bool,
    name: str | None,
    features: str | None,
    window: str | None,
    entity: str | None,
    time: str | None,
    value: str | None,
    **options: Any,
) -> "SeriesMotifs":
    """Find the typical shapes of the series in FILE, by dynamic time warping.

    FILE has a series in each row or, with --window, a reading in each row.
    """
    if window is None and (entity or time or value or options["step"]):
        raise click.UsageError("A long table needs a --window, such as 1d or 24.")
    if window is not None and (name or features):
        raise click.UsageError("With --window, name the columns by --entity, --time and --value.")

    from flink_isca.motifs import reading, series_motifs

    roles = {"input.id": name, "input.features": features}
    settings = config.settings_with({path: given for path, given in roles.items() if given})
    if window is None:
        rows, ids = reading.read_rows(file, settings)
        return series_motifs(rows, ids=ids, normalize=not raw, **options)
    table = reading.read_long_table(file, settings, entity, time or "time", value or "value")
    span = int(window) if window.isdecimal() else window
    return series_motifs(table, window=span, normalize=not raw, **options)


@motifs.command()
@click.option("-k", "--k", default=12, show_default=True, help="The number of motifs.")
@click.option("--source", metavar="FIELD", help="Where an edge begins. Default: the first column.")
@click.option("--target", metavar="FIELD", help="Where it ends. Default: the next column.")
@click.option("--weight", metavar="FIELD", help="Its weight. Default: each row counts once.")
@click.option("--undirected", is_flag=True, help="Ignore the direction of the edges.")
@_shown
@config_options()
def graph(
    file: Path,
    config: Config,
    source: str | None,
    target: str | None,
    weight: str | None,
    undirected: bool,
    **options: Any,
) -> "GraphMotifs":
    """Find the typical rings, fans, chains, triangles and stars in FILE, an edge in each row."""
    from flink_isca.motifs import graph_motifs, reading

    edges = reading.read_edge_table(file, config.settings(), source, target, weight)
    return graph_motifs(edges, weight="weight", directed=not undirected, **options)
