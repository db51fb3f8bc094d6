"""Long vectors in few bytes, so that a summary of embeddings fits one Kafka record.

A summary rounds each centre's long arrays to a grid of its own. A record that would be too large
as plain JSON then carries the places on that grid, and a reader gets the same numbers back.
"""

import base64
import math
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import numpy as np

from flink_isca.fields import ClusteredField, Field

LARGEST_PLAIN = 980_000  # bytes, which leaves room in 1 MB for the key and the headers
MOST_EXPIRED_CENTERS = 4  # in a packed record

_PLAIN_ITEMS = 16_000  # in all centres together, up to which nothing is rounded
_FINE_ITEMS = 110_000  # up to which an item has two bytes, and not one


def item_bytes(fields: Sequence[Field], max_clusters: int) -> int:
    """Those of an array's item in a centre, or 0 if it keeps all its digits."""
    items = max_clusters * sum(field.length for field in fields if field.kind == "array")
    return 0 if items <= _PLAIN_ITEMS else 2 if items <= _FINE_ITEMS else 1


def rounded(centers: np.ndarray, fields: Sequence[ClusteredField]) -> np.ndarray:
    """As a message shows them."""
    centers = centers.copy()
    for field in fields:
        if field.kind == "category":
            centers[:, field.columns] = centers[:, field.columns].clip(0, 1).round(6)
        elif field.item_bytes:
            items = centers[:, field.span]
            # Rounding may widen the range by a step, and it must still fit when it is packed.
            steps = _steps(items, 256**field.item_bytes - 3)
            items[:] = np.rint(items / steps) * steps + 0.0
    return centers


def _steps(items: np.ndarray, levels: int) -> np.ndarray:
    """For each row, the least power of two of which so many span it. Those divide exactly."""
    spans = np.maximum(np.ptp(items, axis=1), 1e-9 * np.abs(items).max(axis=1))
    return 2.0 ** np.ceil(np.log2(np.maximum(spans / levels, 1e-300)))[:, None]


def packed(message: dict[str, Any], fields: Sequence[ClusteredField]) -> dict[str, Any]:
    """The plain values of a summary, with the long arrays moved from each `center` to `packed`."""
    expired = [change for change in message["changes"] if "center" in change]
    for change in sorted(expired, key=lambda change: -change["size"])[MOST_EXPIRED_CENTERS:]:
        del change["center"]
    for holder in _with_centers(message):
        holder["packed"] = {}
        for field in reversed([field for field in fields if field.item_bytes]):
            items = np.array([holder["center"][field.span]])
            step, least = _steps(items, 256**field.item_bytes - 1).item(), items.min().item()
            levels = np.rint((items - least) / step).astype(f"<u{field.item_bytes}")
            array = {"least": least, "step": step, "levels": levels.tobytes()}
            del holder["center"][field.span]
            if "present" in holder:
                array["present"] = holder["present"][field.column]
                del holder["present"][field.span]
            holder["packed"][field.name] = array
    if len(msgspec.json.encode(message)) > LARGEST_PLAIN:  # It takes very long ids and texts.
        for holder in (*message["clusters"], *message["segments"]):
            holder["exemplars"] = []
            holder.pop("describe", None)
        for cluster in message["clusters"]:
            (cluster.get("health") or {}).pop("reason", None)
    return {"packed": True} | message


def unpacked(message: dict[str, Any]) -> dict[str, Any]:
    """The inverse of `packed`."""
    fields = msgspec.convert(message["fields"], list[ClusteredField])
    for holder in _with_centers(message):
        for field in (field for field in fields if field.item_bytes):
            array, place = holder["packed"][field.name], slice(field.column, field.column)
            levels = np.frombuffer(base64.b64decode(array["levels"]), f"<u{field.item_bytes}")
            holder["center"][place] = (array["least"] + array["step"] * levels).tolist()
            if "present" in array:
                holder["present"][place] = [array["present"]] * field.length
    return message


def packed_size(field: Field, item_bytes: int) -> int:
    """An upper bound on the bytes of one array in one centre."""
    return len(msgspec.json.encode(field.name)) + 4 * math.ceil(field.length * item_bytes / 3) + 130


def _with_centers(message: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for kind in ("clusters", "segments", "changes"):
        yield from (holder for holder in message[kind] if "center" in holder)
