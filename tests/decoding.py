"""A batch of a topic's records, decoded as the job decodes it."""

import numpy as np

from flink_isca.decode.columns import ABSENT, NESTED, NUMBER, TEXT
from flink_isca.decode.decoder import Decoder
from flink_isca.decode.origin import Origin
from flink_isca.decode.records import RecordReader
from flink_isca.settings import load

NOW = 1_800_000_000


def origin_of(records, keys=None):
    rows = np.arange(len(records))
    return Origin.in_topic("events", NOW, rows * 0 + NOW * 1000, rows * 0, rows, keys)


def decode(records, keys=None, reader=None, **roles):
    settings = load(overrides={"input": roles}).input
    decoder, reader = Decoder(settings), reader or RecordReader(settings)
    return decoder.decode(*reader.read(records, origin_of(records, keys), decoder.fields))


def values_of(reader, records, *fields):
    """For each row, the reason that it is unreadable, or else its fields as Python's values."""
    columns, _ = reader.read(records, origin_of(records), fields)
    texts = [columns.text(field) for field in range(len(fields))]
    lists = [columns.lists(field) for field in range(len(fields))]

    def value(row, field):
        if columns.kinds[row, field] == NESTED:
            return ... if lists[field][row] is None else lists[field][row].to_list()
        number = columns.plain_numbers[row, field]
        return {ABSENT: None, NUMBER: number, TEXT: texts[field][row]}[columns.kinds[row, field]]

    return [
        columns.unreadable.get(row) or [value(row, field) for field in range(len(fields))]
        for row in range(len(columns))
    ]


def reader_of(**settings):
    return RecordReader(load(overrides={"input": settings}).input)


def damaged(records, count, seed=0):
    """Records with a few bytes changed, added or lost, or cut short."""
    random, results = np.random.default_rng(seed), []
    for choice in random.integers(len(records), size=count):
        record = bytearray(records[choice])
        for at in random.integers(0, len(record), random.integers(1, 3)):
            new = [0, 1, 2, 0x7F, 0x80, 0xFF, random.integers(256), random.integers(16)]
            added = [new[random.integers(len(new))]] * random.choice([0, 1, 1, 1, 1, 9])
            record[at : at + (random.random() < 0.8)] = added
        results.append(
            bytes(record[: None if random.random() < 0.9 else random.integers(len(record))])
        )
    return results
