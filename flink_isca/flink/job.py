"""The whole job: a topic or a spool in, and topics or a folder out."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pyflink.common import Configuration, JobClient
from pyflink.datastream import StreamExecutionEnvironment

from flink_isca.flink import file_io, graph, kafka_io, transactions
from flink_isca.flink.embedded import EmbeddedFlink
from flink_isca.flink.learn import Learn
from flink_isca.flink.order import Order
from flink_isca.flink.pack import PackRecords
from flink_isca.kafka.end_offsets import EndOffsets
from flink_isca.kafka.reader import Offsets
from flink_isca.kafka.survey import survey
from flink_isca.kafka.topic import Topic
from flink_isca.order.clock import Commits
from flink_isca.order.sequencer import Upstream
from flink_isca.publish.key_operator import KeyOperator
from flink_isca.settings import Settings


@dataclass(frozen=True)
class TopicSource:
    topic: Topic
    start: Offsets
    group: str


def submit(
    source: TopicSource | Path,
    output: Topic | Path,
    settings: Settings,
    operator: KeyOperator,
    options: Mapping[str, str],
    jars: list[Path],
    republish_before: float = 0,
    committed: bool = False,
    spread: bool = False,
    embedded: EmbeddedFlink | None = None,
) -> JobClient:
    """Each key whose state is older than `republish_before` is published again.

    `committed` says that the job whose state is resumed stopped in order, with all its output.
    `spread` says under which keys its lanes are stored: see `shuffle_keys`.
    """
    to_kafka = isinstance(output, Topic)
    configuration = Configuration()
    if to_kafka:
        options = transactions.flink_options(settings) | dict(options)
    for name, value in options.items():
        configuration.set_string(name, value)
    environment = StreamExecutionEnvironment.get_execution_environment(configuration)
    environment.add_jars(*(jar.absolute().as_uri() for jar in jars))

    if isinstance(source, TopicSource):
        topic, found = source.topic, survey(source.topic, settings.kafka)
        commits = Commits(
            timeout=settings.kafka.transaction_timeout if to_kafka else math.inf,
            interval=settings.job.checkpoint_interval,
            certain_until=time.time() if committed else 0,
            republish_before=republish_before,
        )
        upstream = Upstream(topic.name, True, commits, found.bounds, source.start, spread)
        order = Order(settings, upstream, EndOffsets(topic, settings.kafka))
        function = PackRecords(operator, topic.name, order.shuffle_keys)
        records = kafka_io.read(environment, topic, source.start, source.group, found, settings)
        batches = graph.pack_records(records, function)
        deliveries = graph.order(batches, order)
    else:
        deliveries = file_io.read(environment, source)
    topics = {}
    if isinstance(output, Topic):
        topics = {name: output.beside(name).name for name in operator.outputs}
    messages = graph.learn(deliveries, Learn(operator, topics, as_records=to_kafka))
    if embedded:
        messages.set_parallelism(embedded.learners)
    if isinstance(output, Topic):
        sink = kafka_io.write(messages, list(topics), output, transactions.for_sink(settings.kafka))
        if embedded:
            sink.setParallelism(embedded.learners)
    else:
        file_io.write(environment, messages, output)
    name = options.get("pipeline.name", f"flink-isca {output.name}")
    return embedded.execute(environment, name) if embedded else environment.execute_async(name)
