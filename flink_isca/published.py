"""The kinds that a job has settled and published, so that a resume and a replay use the same."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from flink_isca.errors import InputError
from flink_isca.fields import Field
from flink_isca.files import folder
from flink_isca.kafka.settings import KafkaSettings
from flink_isca.kafka.topic import Topic
from flink_isca.model.summary import Head
from flink_isca.publish.messages import read_update

_LAST_OFFSETS = 100  # of each partition of the output, among which a summary is looked for


def published_fields(output: Path | Topic, kafka: KafkaSettings) -> list[Field]:
    """Those of a recent summary in a job's output, if it has one."""
    if isinstance(output, Path):
        lines = folder.lines_of(reversed(folder.parts(output, "summaries")))
    else:
        lines = _last_messages(output, kafka)
    updates = (read_update(line, _PublishedFields) for line in lines)
    found = next((update for update in updates if isinstance(update, _PublishedFields)), None)
    return [*found.fields, *found.described] if found else []


class _PublishedFields(Head, kw_only=True):
    fields: list[Field] = []  # noqa: RUF012 - msgspec copies it
    described: list[Field] = []  # noqa: RUF012


def _last_messages(topic: Topic, kafka: KafkaSettings) -> Iterator[bytes]:
    from flink_isca.kafka.reader import open_topic

    with contextlib.ExitStack() as stack:
        try:
            reader = stack.enter_context(open_topic(topic, kafka))
        except InputError:  # the job has yet to make it
            return
        starts, ends = reader.starts(), reader.ends()
        recent = {number: max(starts[number], ends[number] - _LAST_OFFSETS) for number in ends}
        for offsets in (recent, starts):  # the last offsets may all be tombstones or aborted
            for batch in reader.batches(offsets, ends):
                yield from (record.value for record in reversed(batch) if record.value)
