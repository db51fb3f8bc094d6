"""Where the commands that work on summaries get them from."""

import difflib
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

import click

from flink_isca.cli.options import Config
from flink_isca.errors import InputError
from flink_isca.model.summary import Head, Summary

if TYPE_CHECKING:
    from flink_isca.consumer import Consumer

ABOUT_OUT = (
    "OUT is where `run` or `summarize` wrote: kafka://host:port/topic or a folder. It may also be "
    "a file of messages, or - for standard input."
)

key_option = click.option(
    "--key", "keys", multiple=True, metavar="NAME", help="Only this key. Repeatable."
)


def consumer_of(out: str, config: Config) -> "Consumer":
    from flink_isca.consumer import Consumer

    return Consumer(out, config.settings().kafka)


def latest(consumer: "Consumer", keys: Sequence[str] = ()) -> dict[str, Summary]:
    """The newest summary of each key, or of each of `keys`."""
    return {each.key: each for each in map(Summary.from_json, latest_lines(consumer, keys))}


def latest_lines(consumer: "Consumer", keys: Sequence[str] = ()) -> list[bytes]:
    """The same as JSON, which takes a fraction of the memory."""
    from flink_isca.publish.messages import read_update

    found = {}
    for line in filter(None, consumer.lines("summaries")):
        if isinstance(head := read_update(line, Head), Head):
            found[head.key] = line
        else:
            found.pop(head.key, None)
    check_keys(consumer, found, keys)
    return [found[key] for key in dict.fromkeys(keys) or sorted(found)]


def check_keys(consumer: "Consumer", found: Collection[str], wanted: Sequence[str]) -> None:
    if not found:
        raise InputError(f"{consumer} has no summaries. Write some with `run` or `summarize`.")
    for key in wanted:
        if key not in found:
            near = difflib.get_close_matches(key, found, n=5, cutoff=0)
            raise InputError(f"{consumer} has no key {key!r}. The most alike are {near}.")
