"""`flink-isca broker`"""

import contextlib
from pathlib import Path

import click
import platformdirs

from flink_isca.cli.signals import interrupt_on_termination
from flink_isca.errors import SetupError


@click.command()
@click.option("--port", type=click.IntRange(1, 65535), default=9092, show_default=True)
@click.option(
    "--data",
    type=click.Path(file_okay=False, path_type=Path),
    default=platformdirs.user_data_path("flink-isca") / "broker",
    help="The folder for its topics, which outlast it.",
)
def broker(port: int, data: Path) -> None:
    """Run a real single-node Kafka on loopback, until Ctrl-C."""
    from flink_isca.kafka.broker import local_broker

    interrupt_on_termination()
    with contextlib.suppress(KeyboardInterrupt), local_broker(data, port) as running:
        click.echo(
            f"Kafka is ready at kafka://{running.servers}, with its data in {data}", err=True
        )
        running.process.wait()
        raise SetupError(f"Kafka stopped. See {running.log}.")
