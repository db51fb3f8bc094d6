"""`flink-isca prepare`"""

import click


@click.command()
@click.option("--broker", is_flag=True, help="Fetch the Kafka broker too.")
def prepare(broker: bool) -> None:
    """Compile the kernels and fetch the Kafka connector now, and not on first use.

    Prints the path of the connector's jar.
    """
    from flink_isca.decode.warm_up import warm_up_formats
    from flink_isca.flink.fork_server import warm_up_workers
    from flink_isca.java.jars import jars
    from flink_isca.publish.entity_warm_up import warm_up_entities

    warm_up_workers()
    warm_up_entities()
    warm_up_formats()
    if broker:
        jars("broker")
    click.echo(jars("connector")[0])
