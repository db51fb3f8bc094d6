"""What the kernels of both formats read alike, and the kinds of damage that they find."""

from collections.abc import Iterator, Sequence

import numpy as np

from flink_isca.compiled.steps import inlined
from flink_isca.decode.json_scan import MAX_DEPTH
from flink_isca.decode.raw import byte_at

SOUND, CUT_SHORT, IMPOSSIBLE, NOT_UTF8, TOO_DEEP, TOO_LONG, OTHER_TYPE, FOREIGN, GROUP = range(9)
_DAMAGE = {
    CUT_SHORT: "it ends too soon{place}",
    IMPOSSIBLE: "it has an impossible value{place}",
    NOT_UTF8: "its text is not UTF-8{place}",
    TOO_DEEP: f"it nests deeper than the limit of {MAX_DEPTH} levels",
    TOO_LONG: "it goes on after its last field",
    OTHER_TYPE: "it has a value of another type{place}",
    FOREIGN: "it has none of the schema's fields",
    GROUP: "it has a group{place}, which is an old form of message that is not read",
}


def damages(
    schema: str, rows: np.ndarray, verdicts: np.ndarray, fields: Sequence[str]
) -> Iterator[tuple[int, str]]:
    """Each damaged row with its reason. A verdict is the damage and its place in `fields`."""
    damaged = np.flatnonzero(verdicts[:, 0])
    for row, (damage, field) in zip(
        rows[damaged].tolist(), verdicts[damaged].tolist(), strict=True
    ):
        place = f" at the field {fields[field]!r}" if fields[field] else ""
        yield row, f"the record does not fit {schema}: {_DAMAGE[damage].format(place=place)}"


@inlined
def read_varint(data: np.ndarray, at: int, end: int) -> tuple[int, int]:
    """The position after it, which is past `end` if it is not whole, and its 64 bits."""
    value, shift = 0, 0
    while at < end and shift < 64:
        byte = byte_at(data, at)
        value, at = value | (byte & 0x7F) << shift, at + 1
        if byte < 0x80:
            return at, value
        shift += 7
    return end + 1, 0
