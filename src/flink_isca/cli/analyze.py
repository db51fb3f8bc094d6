"""`flink-isca analyze`"""

from typing import Any

import click

from flink_isca.cli.options import Config, config_options
from flink_isca.cli.sources import key_option, latest


def _amounts(text: str) -> float | list[float]:
    return [float(part) for part in text.split(",")] if "," in text else float(text)


@click.command()
@click.argument("out")
@key_option
@click.option(
    "--method",
    type=click.Choice(["kmeans", "ward", "average", "complete", "single"]),
    default="kmeans",
    show_default=True,
)
@click.option("-k", "--segments", "count", type=click.IntRange(1), help="Make this many.")
@click.option("--height", type=click.FloatRange(0), help="Cut a hierarchy at this height.")
@click.option(
    "--min-gain",
    type=click.FloatRange(0, 1),
    default=0.1,
    show_default=True,
    help="Choose the last k that explains this much more.",
)
@click.option("--cost", type=_amounts, metavar="N[,N...]", help="Of one segment, or of each.")
@click.option(
    "--gain", type=_amounts, metavar="N[,N...]", help="From explaining all, or from each segment."
)
@click.option("--json", "as_json", is_flag=True, help="Print each summary with its new segments.")
@config_options()
def analyze(
    out: str,
    keys: tuple[str, ...],
    method: Any,
    count: int | None,
    height: float | None,
    as_json: bool,
    config: Config,
    **rule: Any,
) -> None:
    """Group the newest clusters in OUT into segments, and choose how many.

    OUT is a topic, a folder, a file of messages or - (standard input).
    """
    if height is not None and method == "kmeans":
        raise click.UsageError("--height cuts a hierarchy. Choose one with --method.")

    from rich.console import Console

    from flink_isca.analysis import Hierarchy, choose_k, kmeans
    from flink_isca.cli.tables import choice_table, heading, segment_table

    console = Console()
    for summary in latest(out, config, keys).values():
        choice, k = None, count
        if summary.clusters:
            if count is None and height is None:
                choice = choose_k(summary, method=method, **rule)
                k = choice.k
            if k and method == "kmeans":
                summary = kmeans(summary, k)
            else:
                summary = Hierarchy(summary, method).cut(k, height=height)
        if as_json:
            click.echo(summary.to_json().encode())
        else:
            tables = [choice_table(choice)] if choice else []
            for part in heading(summary), *tables, segment_table(summary.segments):
                console.print(part, "")
