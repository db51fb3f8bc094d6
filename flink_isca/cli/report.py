"""`flink-isca report`"""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

import click

from flink_isca.cli.options import PAGE_SUFFIXES, Config, config_options, output_option
from flink_isca.cli.sources import ABOUT_OUT, check_keys, consumer_of, key_option
from flink_isca.errors import MissingOutputError, SetupError

# A comparison has its verdict at the start. Only it may have been indented.
_COMPARISON = re.compile(rb'\s*\{\s*(("schema":\s*\d+,\s*)?"verdict"|$)')

title_option = click.option("--title", help="The page's heading. The default is the name of OUT.")


@click.command(epilog=ABOUT_OUT)
@click.argument("out")
@output_option("--output", PAGE_SUFFIXES, "The page to write.", required=True)
@key_option
@title_option
@config_options()
def report(
    out: str, output: Path, keys: tuple[str, ...], title: str | None, config: Config
) -> None:
    """Write one self-contained page about OUT, or about the JSON of a replay."""
    from flink_isca.analysis.report import page
    from flink_isca.analysis.report.store import Store
    from flink_isca.replay.result import Comparison

    title = title or name_of(out)
    consumer = consumer_of(out, config)
    lines: Iterator[bytes] = filter(None, consumer.lines("summaries"))
    first = list(itertools.islice(lines, 1))
    lines = itertools.chain(first, lines)
    if first and _COMPARISON.match(first[0]):
        comparison = Comparison.from_json(b"".join(lines))
        check_keys(consumer, [result.key for result in comparison.live.keys], keys)
        html = page.comparison_page(comparison, title, keys)
    else:
        store = Store()
        try:
            for line in filter(None, consumer.lines("alerts")):
                store.add("alerts", line)
        except MissingOutputError:
            pass
        except SetupError as error:  # this user may be allowed only the summaries
            click.echo(f"The page has only the alerts that the summaries list. {error}", err=True)
        for line in lines:
            store.add("summaries", line)
        store.flush()
        check_keys(consumer, store.keys(), keys)
        html = page.history_page(store, title, keys)
    write_page(html, output)


def name_of(out: str) -> str:
    return "Summaries" if out == "-" else Path(out).name or Path(out).resolve().name


def write_page(html: str, output: Path) -> None:
    size = output.write_bytes(html.encode(errors="replace"))
    click.echo(f"Wrote {output} ({size / 1e6:.1f} MB)", err=True)
