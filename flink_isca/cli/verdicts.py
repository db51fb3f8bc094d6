"""The options that `replay` and `compare` share: the form of the result, and the exit code."""

import functools
from collections.abc import Callable
from typing import Any

import click

from flink_isca.replay.result import Comparison

FAILED = 3  # 1 is an error and 2 a wrong command line
_FAILING = {"worse": {"worse"}, "different": {"worse", "different", "better"}}


def prints_comparison(command: Callable[..., Comparison]) -> Callable[..., None]:
    @click.option("--json", "as_json", is_flag=True, help="Print the whole comparison.")
    @click.option("--csv", "as_table", is_flag=True, help="Print a row for each side.")
    @click.option(
        "--fail-on",
        type=click.Choice(list(_FAILING)),
        help=f"Exit with {FAILED} if the verdict is worse, or if it is anything but same.",
    )
    @functools.wraps(command)
    def printing(as_json: bool, as_table: bool, fail_on: str | None, **options: Any) -> None:
        if as_json and as_table:
            raise click.UsageError("Choose --json or --csv.")
        comparison = command(**options)

        from flink_isca.cli.comparison import as_csv, show

        if as_json or as_table:
            text = f"{comparison.to_json()}\n" if as_json else as_csv(comparison)
            click.echo(text.encode(), nl=False)
        else:
            show(comparison)
        unverified = comparison.verification and comparison.verification.difference
        if unverified or comparison.verdict in _FAILING.get(fail_on or "", ()):
            raise click.exceptions.Exit(FAILED)

    return printing
