"""`flink-isca report`"""

import itertools
import re
from pathlib import Path

import click

from flink_isca.cli.options import Config, config_options
from flink_isca.cli.sources import check_keys, key_option, message_lines

# A message begins with its schema, and a comparison with its verdict.
_COMPARISON = re.compile(rb'\s*\{\s*("verdict"|$)')


@click.command()
@click.argument("out")
@click.option(
    "--output",
    required=True,
    metavar="FILE.html",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The page to write.",
)
@key_option
@click.option("--title", help="The page's heading. The default is the name of OUT.")
@config_options()
def report(
    out: str, output: Path, keys: tuple[str, ...], title: str | None, config: Config
) -> None:
    """Write one self-contained page about the summaries in OUT, or about a replay.

    OUT is a topic, a folder, a file of messages, the JSON of `replay`, or - (standard input).
    """
    if output.suffix.lower() not in (".html", ".htm"):
        raise click.UsageError(f"Expected an --output that ends in .html, got {output}")

    from flink_isca.replay.result import Comparison
    from flink_isca.report import history, page

    title = title or ("Summaries" if out == "-" else Path(out).name or Path(out).resolve().name)
    lines = message_lines(out, config)
    first = list(itertools.islice(lines, 1))
    lines = itertools.chain(first, lines)
    if first and _COMPARISON.match(first[0]):
        comparison = Comparison.from_json(b"".join(lines))
        check_keys(out, [result.key for result in comparison.live.keys], keys)
        html = page.comparison_page(comparison, title, keys)
    else:
        histories = history.read(lines, keys)
        check_keys(out, histories, keys)
        html = page.history_page(histories, title, config.settings().insight, keys)
    size = output.write_bytes(html.encode(errors="replace"))
    click.echo(f"Wrote {output} ({size / 1e6:.1f} MB)", err=True)
