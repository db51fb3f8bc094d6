"""`flink-isca demo`"""

import contextlib
import math

import click

from flink_isca.cli.signals import interrupt_on_termination


@click.command()
@click.option(
    "--seconds",
    type=click.FloatRange(0),
    help="Stop this long after the first summary, without waiting for Ctrl-C.",
)
@click.option(
    "--open/--no-open",
    "opens",
    default=True,
    help="Whether to open the live page in a browser.",
)
def demo(seconds: float | None, opens: bool) -> None:
    """Run a broker, generated shop events and the job, and watch them on the live page."""
    from flink_isca.cli.demo_stage import shop_summaries
    from flink_isca.cli.live import show_live

    interrupt_on_termination()
    limit = math.inf if seconds is None else seconds
    with contextlib.suppress(KeyboardInterrupt), shop_summaries(limit) as (address, updates):
        click.echo(f"The live page is at {address}", err=True)
        if opens:
            click.launch(address)
        show_live(updates)
