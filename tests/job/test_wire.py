"""The rows on the wire are those of PyFlink's own coders."""

import random

import pytest
from apache_beam.coders.coder_impl import create_InputStream, create_OutputStream
from pyflink.common import Row
from pyflink.fn_execution import coders

from flink_isca.flink import wire

LONG, INT, BYTES, TEXT = (
    coders.BigIntCoder(),
    coders.IntCoder(),
    coders.BinaryCoder(),
    coders.CharCoder(),
)
NO_TIME = -(2**63)
SIZES = [0, 1, 96, 97, 98, 110, 127, 128, 16_370, 20_000, 2_100_000]  # around each length of varint


def row_of(fields):
    return coders.RowCoder(fields, [f"f{n}" for n in range(len(fields))])


def nested(before, fields):
    return row_of([*before, row_of(fields)]).get_impl()


def written(coder, rows):
    stream = create_OutputStream()
    for row in rows:
        stream.write(coder.encode(row), True)
    return stream.get()


def read(coder, data):
    stream = create_InputStream(data)
    while stream.size():
        time, row = coder.decode(stream.read_all(True))
        assert time == NO_TIME
        yield tuple(row)


@pytest.mark.parametrize("with_key", [False, True])
@pytest.mark.parametrize("more", [0, 1])
def test_records_come_whole_from_any_chunks(with_key, more):
    chance = random.Random(0)
    texts = [None, *map(chance.randbytes, SIZES)]
    records = [
        (chance.randrange(-1, 2**45), value, chance.choice(texts[:5]), n % 7, 2**40 + n)
        for n, value in enumerate(texts * 2)
    ]
    coder = nested([LONG, LONG], [BYTES] * (1 + with_key) + [INT, LONG] + [LONG] * more)
    rows = [
        Row(time, 5, Row(value, *[key] * with_key, partition, offset, *[9] * more))
        for time, value, key, partition, offset in records
    ]
    found = wire.read_records([written(coder, rows[:5]), written(coder, rows[5:])], with_key)
    times, values, keys, partitions, offsets = map(list, zip(*records, strict=True))
    assert found.values.to_pylist() == values
    assert (found.keys and found.keys.to_pylist()) == (keys if with_key else None)
    assert [each.tolist() for each in found[2:]] == [times, partitions, offsets]


def test_a_chunk_may_hold_nothing_but_null_records():
    rows = [Row(1, 1, Row(None, 0, n)) for n in range(1000)]
    chunk = written(nested([LONG, LONG], [BYTES, INT, LONG]), rows)
    assert wire.read_records([chunk], False).values.null_count == len(rows)


def test_a_lanes_batch_reads_back():
    rows = [(size - 100, bytes(size)) for size in SIZES]
    data = b"".join(wire.keyed_row(*row) for row in rows)
    assert list(read(nested([LONG], [INT, BYTES]), data)) == rows


def test_messages_read_back_with_their_nulls():
    texts = [None, "", "żółć\n", *("x" * size for size in SIZES)]
    rows = [(key, text, "topic") for key in texts[:3] for text in texts]
    data = wire.text_rows(*zip(*rows, strict=True))
    assert list(read(nested([LONG], [TEXT] * 3), data)) == rows
