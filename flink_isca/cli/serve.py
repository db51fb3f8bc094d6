"""`flink-isca serve`"""

import contextlib
import os
import threading
from pathlib import Path
from typing import TextIO

import click

from flink_isca.cli.options import Config, config_options
from flink_isca.cli.report import name_of, title_option
from flink_isca.cli.signals import interrupt_on_termination
from flink_isca.cli.sources import consumer_of
from flink_isca.errors import MissingOutputError


@click.command(
    epilog="OUT is where `run` or `summarize` writes: kafka://host:port/topic or a folder."
)
@click.argument("out")
@click.option(
    "--port",
    type=click.IntRange(0, 65_535),
    default=8050,
    show_default=True,
    help="Where to listen. 0 is any free port.",
)
@click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    metavar="ADDRESS",
    help="Any address but loopback needs a token, in FLINK_ISCA_TOKEN or in --token-file.",
)
@click.option(
    "--token-file",
    type=click.File(encoding="utf-8"),
    help="Holds the token. A browser gives it as the password, and a program as a bearer token.",
)
@title_option
@config_options()
def serve(
    out: str, port: int, host: str, token_file: TextIO | None, title: str | None, config: Config
) -> None:
    """Show the report on OUT as a live page, with a JSON API, until Ctrl-C."""
    from flink_isca.serve.server import TOKEN_VARIABLE, serving

    interrupt_on_termination()
    token = os.environ.get(TOKEN_VARIABLE) or None
    if token_file is not None:
        token = token_file.read().strip()
    consumer, kafka = consumer_of(out, config), config.settings().kafka
    if isinstance(consumer.place, Path) and not consumer.place.exists():
        raise MissingOutputError(
            f"Expected kafka://host:port/topic or a folder that exists, got {out!r}."
        )
    with (
        contextlib.suppress(KeyboardInterrupt),
        serving(consumer, kafka, title or name_of(out), host, port, token) as address,
    ):
        click.echo(f"The live page is at {address}", err=True)
        threading.Event().wait()
