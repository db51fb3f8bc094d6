"""`flink-isca analyze`"""

from typing import Any

import click

from flink_isca.cli.options import Config, config_options
from flink_isca.cli.sources import ABOUT_OUT, consumer_of, key_option, latest_lines
from flink_isca.model.summary import Summary


def _amounts(text: str) -> float | list[float]:
    return [float(part) for part in text.split(",")] if "," in text else float(text)


@click.command(epilog=ABOUT_OUT)
@click.argument("out")
@key_option
@click.option(
    "--method",
    type=click.Choice(["graph", "kmeans", "ward", "average", "complete", "single"]),
    help="The grouping that messages use (graph), k-means, or a hierarchy's linkage. "
    "Default: graph, or kmeans with --min-gain or --cost.",
)
@click.option(
    "-k",
    "--segments",
    "count",
    type=click.IntRange(1),
    help="Make this many.",
)
@click.option("--height", type=click.FloatRange(0), help="Cut a hierarchy at this height.")
@click.option(
    "--min-gain",
    type=click.FloatRange(0, 1),
    help="Choose the last k that explains this much more. Default: the message's own k for the "
    "graph, and 0.1 for other methods.",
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
    """Group the newest clusters in OUT into segments, and choose how many."""
    has_rule = any(given is not None for given in rule.values())
    method = method or ("kmeans" if has_rule else "graph")
    if height is not None and method in ("graph", "kmeans"):
        raise click.UsageError("--height cuts a hierarchy. Choose one with --method.")
    if [count, height, rule["cost"]].count(None) < 2:
        raise click.UsageError("Choose the number of segments by one of -k, --height and --cost.")

    from rich.console import Console

    from flink_isca.analysis import Hierarchy, choose_k, kmeans, regroup
    from flink_isca.analysis.partition import clusters_of, distinct_points
    from flink_isca.cli.tables import TABLED_KEYS, choice_table, heading, segment_table, unwrapped

    console, lines = Console(), latest_lines(consumer_of(out, config), keys)
    for summary in map(Summary.from_json, lines):
        choice, k = None, count
        if summary.clusters:
            if count:  # a quiet key must not stop the others
                k = min(count, distinct_points(clusters_of(summary)))
                if k < count:
                    click.echo(f"The key {summary.key!r} has clusters for only {k}.", err=True)
            elif height is None and (has_rule or method != "graph" or not as_json):
                choice = choose_k(summary, method=method, **rule)
                k = choice.k
            if method == "graph":
                summary = regroup(summary, k if count or has_rule else None)
            elif k and method == "kmeans":
                summary = kmeans(summary, k)
            else:
                summary = Hierarchy(summary, method).cut(k, height=height)
        if as_json:
            click.echo(summary.to_json().encode())
            continue
        tables = [*([choice_table(choice)] if choice else []), segment_table(summary.segments)]
        if len(lines) > TABLED_KEYS:
            click.echo("\n\n".join([str(heading(summary)), *map(unwrapped, tables), ""]), nl=False)
        else:
            for part in heading(summary), *tables:
                console.print(part, "")
