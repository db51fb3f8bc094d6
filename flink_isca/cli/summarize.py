"""`flink-isca summarize`"""

import contextlib
import shutil
import sys
import tempfile

import click

from flink_isca.cli.options import Config, event_options
from flink_isca.cli.signals import interrupt_on_termination
from flink_isca.errors import SettingsError, SetupError
from flink_isca.kafka.topic import Topic, locate

_SPOOLED_BYTES = 64 << 20


@click.command()
@click.argument("source", metavar="FILE")
@event_options()
@click.option("--json", "as_json", is_flag=True, help="Print each key's final message on a line.")
@click.option("--output", metavar="DIR", help="Write what `run` would into this folder.")
@click.option("--force", is_flag=True, help="Add to DIR although it has summaries.")
def summarize(source: str, config: Config, as_json: bool, output: str | None, force: bool) -> None:
    """Summarise a file, a folder or - (standard input), with no Java.

    FILE is JSON Lines, CSV, TSV, Parquet or xlsx, and text may be gzipped.
    """
    settings, path, out = config.settings(), locate(source), locate(output) if output else None
    if isinstance(path, Topic) or isinstance(out, Topic):
        raise SettingsError("summarize reads and writes files. For a topic use `run --bounded`.")
    interrupt_on_termination()

    from rich.console import Console

    from flink_isca.cli.progress import progress_bar
    from flink_isca.cli.tables import Busiest
    from flink_isca.consumer import Consumer
    from flink_isca.files import folder
    from flink_isca.files.reader import FileInput
    from flink_isca.inputs import settle_file
    from flink_isca.offline import collecting_seldom, summarize_file
    from flink_isca.publish.messages import outputs_of, replacing

    if out and not force and folder.parts(out, "summaries"):
        raise SetupError(f"{out} already has summaries. Choose a new folder, or pass --force.")
    file = FileInput(path, settings.file, settings.input)
    settings = settle_file(file, settings)
    writer = folder.writer(out, outputs_of(settings)) if out else contextlib.nullcontext()
    # The folder is committed before anything is printed, as a reader may close the pipe.
    with tempfile.SpooledTemporaryFile(_SPOOLED_BYTES) as held, collecting_seldom():
        with writer as write:
            if out and write and settings.entity.field:
                write = replacing(Consumer(out).entities(), write)
            with progress_bar() as show:
                summaries = summarize_file(file, settings, write, show)
            if as_json:
                for summary in summaries:
                    (held if out else sys.stdout.buffer).write(f"{summary.to_json()}\n".encode())
            else:
                busiest = Busiest(summaries)
        held.seek(0)
        shutil.copyfileobj(held, sys.stdout.buffer)
        sys.stdout.flush()
    if not as_json:
        console = Console()
        console.print(busiest.overview(console.width, None))
