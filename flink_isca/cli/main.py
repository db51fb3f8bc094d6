"""The `flink-isca` command, which turns each of the project's errors into one message."""

import atexit
import gc
import logging
from typing import Any

import click

from flink_isca.cli.analyze import analyze
from flink_isca.cli.broker import broker
from flink_isca.cli.consume import consume
from flink_isca.cli.demo import demo
from flink_isca.cli.export import anchors, assign, export
from flink_isca.cli.motifs import motifs
from flink_isca.cli.notify import notify
from flink_isca.cli.prepare import prepare
from flink_isca.cli.replay import compare, replay
from flink_isca.cli.report import report
from flink_isca.cli.run import run
from flink_isca.cli.serve import serve
from flink_isca.cli.summarize import summarize
from flink_isca.errors import IscaError


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except IscaError as error:
            raise click.ClickException(str(error)) from None
        except BrokenPipeError:
            raise
        except OSError as error:
            raise click.ClickException(str(error)) from None


@click.group(
    cls=_Commands,
    commands=[
        analyze,
        anchors,
        assign,
        broker,
        compare,
        consume,
        demo,
        prepare,
        export,
        motifs,
        notify,
        replay,
        report,
        run,
        serve,
        summarize,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="flink-isca")
def main() -> None:
    """Keep a small, current, readable summary of an endless event stream."""
    log = logging.getLogger("flink_isca")
    log.handlers, log.propagate = [logging.StreamHandler()], False
    log.setLevel(logging.INFO)
    atexit.register(gc.freeze)  # or Python would spend half a second on collecting numba
