"""Where the commands that work on summaries get them from."""

import difflib
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

import click

from flink_isca.cli.options import Config
from flink_isca.errors import InputError
from flink_isca.model.summary import Summary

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
    found = consumer.latest()
    check_keys(consumer, found, keys)
    return {key: found[key] for key in keys or sorted(found)}


def check_keys(consumer: "Consumer", found: Collection[str], wanted: Sequence[str]) -> None:
    if not found:
        raise InputError(f"{consumer} has no summaries. Write some with `run` or `summarize`.")
    for key in wanted:
        if key not in found:
            near = difflib.get_close_matches(key, found, n=5, cutoff=0)
            raise InputError(f"{consumer} has no key {key!r}. The most alike are {near}.")
