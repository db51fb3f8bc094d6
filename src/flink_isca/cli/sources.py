"""Where the commands that work on summaries get them from."""

import difflib
import sys
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import click

from flink_isca.cli.options import Config
from flink_isca.errors import InputError
from flink_isca.model.summary import Summary

key_option = click.option(
    "--key", "keys", multiple=True, metavar="NAME", help="Only this key. Repeatable."
)


def message_lines(out: str, config: Config) -> Iterator[bytes]:
    """The messages in a topic, a folder, a file of JSON lines or standard input."""
    if out == "-":
        yield from filter(bytes.strip, sys.stdin.buffer)
    elif "://" not in out and Path(out).exists() and not Path(out).is_dir():
        with Path(out).open("rb") as lines:
            yield from filter(bytes.strip, lines)
    else:
        from flink_isca.consumer import Consumer

        yield from filter(None, Consumer(out, config.settings().kafka).lines("summaries"))


def latest(out: str, config: Config, keys: Sequence[str] = ()) -> dict[str, Summary]:
    """The newest summary of each key, or of each of `keys`."""
    from flink_isca.consumer import newest
    from flink_isca.stream.messages import Tombstone

    lines = message_lines(out, config)
    found = newest(Tombstone.from_json(line) or Summary.from_json(line) for line in lines)
    check_keys(out, found, keys)
    return {key: found[key] for key in keys or sorted(found)}


def check_keys(out: str, found: Collection[str], wanted: Sequence[str]) -> None:
    if not found:
        raise InputError(f"There are no summaries in {out}. Write some with `run` or `summarize`.")
    for key in wanted:
        if key not in found:
            near = difflib.get_close_matches(key, found, n=5, cutoff=0)
            raise InputError(f"There is no key {key!r} in {out}. The most alike are {near}.")
