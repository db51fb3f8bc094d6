"""`flink-isca motifs series` and `flink-isca motifs graph`"""

import functools
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from flink_isca.cli.options import (
    PAGE_SUFFIXES,
    Command,
    Config,
    check_replacing,
    config_options,
    output_option,
)
from flink_isca.cli.report import write_page

if TYPE_CHECKING:
    from flink_isca.motifs import GraphMotifs, SeriesMotifs


@click.group()
def motifs() -> None:
    """Find the typical shapes of time series, or subgraphs of a graph."""


def _shown(find: Command) -> Command:
    """Add the options that both commands have, and show what `find` returns."""

    @click.argument("file", type=click.Path(allow_dash=True, path_type=Path))
    @click.option("--seed", default=0, help="The same seed gives the same motifs.")
    @click.option("--json", "as_json", is_flag=True, help="Print the motifs as JSON.")
    @output_option("--labels", (".csv", ".xlsx"), "Write the motif of every series or subgraph.")
    @output_option("--report", PAGE_SUFFIXES, "Write one self-contained page.")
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
        check_replacing(labels, force)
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
            from flink_isca.analysis.report.motifs import motifs_page

            write_page(motifs_page(found, f"Motifs of {file.name}"), report)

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
