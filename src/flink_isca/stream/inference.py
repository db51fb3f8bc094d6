"""Which fields of a sample look like features."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec
import numpy as np

from flink_isca.kernels.json_scan import MAX_DEPTH
from flink_isca.stream.cells import ABSENT, Cells
from flink_isca.stream.decoder import Decoder
from flink_isca.stream.settings import MAX_FEATURES, InputSettings

_NUMERIC_SHARE = 0.9  # a few bad records do not disqualify a field
_PRESENT_SHARE = 0.05
_ID_WORDS = {"id", "uuid", "guid", "idx", "rowid", "seq"}
_TIME_WORDS = {"ts", "timestamp", "epoch", "date", "datetime", "at"}
_EPOCH_SECONDS = 9.4e8, 4.1e9  # about the years 2000 and 2100


def field_names(records: Iterable[bytes]) -> list[str]:
    """The dotted name of each plain value in some JSON records, in the order first met."""
    names: dict[str, None] = {}
    for record in records:
        try:
            event = json.loads(record)
        except (ValueError, RecursionError):
            continue
        if isinstance(event, dict):
            names.update(dict.fromkeys(_leaves(event, "", MAX_DEPTH)))
    return list(names)[: 2 * MAX_FEATURES]


def _leaves(event: dict[str, Any], prefix: str, depth: int) -> Iterator[str]:
    for name, value in event.items():
        if not isinstance(value, dict):
            yield prefix + name.encode(errors="replace").decode()
        elif depth:
            yield from _leaves(value, f"{prefix}{name}.", depth - 1)


def infer_features(sample: Cells, settings: InputSettings) -> tuple[list[str], dict[str, str]]:
    """The numeric fields with no other role, and the numeric ones passed over, with the reason."""
    roles: Sequence[str] = Decoder(msgspec.structs.replace(settings, features=())).fields
    features, passed_over = [], {}
    for field, name in enumerate(sample.fields):
        numbers = sample.numbers(field)[sample.kinds[:, field] != ABSENT]
        readable = numbers[np.isfinite(numbers)]
        if name in roles or not len(readable) or len(readable) < _NUMERIC_SHARE * len(numbers):
            continue
        if len(numbers) < _PRESENT_SHARE * len(sample):
            passed_over[name] = "is nearly always missing"
        elif role := _other_role(name, readable):
            passed_over[name] = f"looks like {role}"
        else:
            features.append(name)
    return features, passed_over


def _other_role(name: str, numbers: np.ndarray) -> str | None:
    words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Za-z][a-z]*", name)] or [""]
    whole = bool((numbers == np.round(numbers)).all())
    counts_rows = len(numbers) >= 20 and bool((np.diff(numbers) == 1).all())
    if counts_rows or (whole and words[-1] in _ID_WORDS):
        return "an id"
    low, high = np.quantile(numbers, [0.05, 0.95])
    in_epoch = any(
        _EPOCH_SECONDS[0] * unit < low and high < _EPOCH_SECONDS[1] * unit
        for unit in (1, 1e3, 1e6, 1e9)
    )
    if in_epoch or words[-1] in _TIME_WORDS or (words == ["time"] and (np.diff(numbers) >= 0).all()):
        return "a time"
    return None
