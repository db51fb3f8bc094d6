"""Which fields of a sample look like features."""

import json
import re
import reprlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec
import numpy as np

from flink_isca.decode.columns import Columns
from flink_isca.decode.decoder import Decoder
from flink_isca.decode.json_scan import MAX_DEPTH
from flink_isca.decode.numbers import looks_like_value
from flink_isca.decode.settings import MAX_FEATURES, InputSettings

_STRAY_SHARE, _STRAY_RECORDS = 0.1, 2  # so few bad records do not disqualify a field
_PRESENT_SHARE = 0.05
_THING = "user|customer|cust|client|account|session|device|order|invoice|item|product|event|row"
_ID_NAME = re.compile(
    rf"(.* )?(id|uid|uuid|guid|idx|seq|sku|zip|postcode|phone)|id .*|index|key"
    rf"|({_THING}) ?(id|no|nr|number|code|key)?"
)
_TIME_WORDS = {"ts", "timestamp", "epoch", "date", "datetime", "at"}
_EPOCH_SECONDS = 9.4e8, 4.1e9  # about the years 2000 and 2100
_COMPACT_DATES = 19900101, 20991231
_ENOUGH = 10  # records to call a pattern no accident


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


def infer_features(
    sample: Columns, settings: InputSettings, also: Sequence[str] = ()
) -> tuple[list[str], dict[str, str]]:
    """The numeric fields with no other role, and those passed over that may surprise, with why."""
    roles = Decoder(msgspec.structs.replace(settings, features=()), also=also).fields
    features, passed_over = [], {}
    for field, name in enumerate(sample.fields):
        if name in roles:
            continue
        present = sample.has_value(field)
        numbers = sample.numbers(field)
        stray, numbers = present & np.isnan(numbers), numbers[np.isfinite(numbers)]
        if not present.any():
            if not name.startswith("column_"):
                passed_over[name] = f"has no value in the first {len(sample):,} records"
        elif stray.sum() > min(max(_STRAY_SHARE * present.sum(), _STRAY_RECORDS), len(numbers)):
            text = sample.text(field).filter(stray)
            if len(numbers) or any(map(looks_like_value, text.drop_nulls().head(100))):
                passed_over[name] = f"has text such as {reprlib.repr(text[0])}"
        elif len(numbers) < _PRESENT_SHARE * len(sample):
            passed_over[name] = "is nearly always missing"
        elif role := "a time" if sample.is_date(field) else _other_role(name, numbers):
            passed_over[name] = f"looks like {role}"
        else:
            features.append(name)
    return features, passed_over


def _other_role(name: str, numbers: np.ndarray) -> str | None:
    words = [
        word.lower() for word in re.findall(r"[A-Z]+(?![a-z])\d*|[A-Za-z][a-z]*\d*", name)
    ] or [""]
    whole, steps = bool((numbers == np.round(numbers)).all()), np.diff(numbers)
    low, high = np.quantile(numbers, [0.05, 0.95])
    in_epoch = any(
        _EPOCH_SECONDS[0] * unit < low and high < _EPOCH_SECONDS[1] * unit
        for unit in (1, 1e3, 1e6, 1e9)
    )
    if whole and _ID_NAME.fullmatch(" ".join(words)):
        return "an id"
    if in_epoch or words[-1] in _TIME_WORDS or (words == ["time"] and (steps >= 0).all()):
        return "a time"
    if not whole or len(numbers) < _ENOUGH:
        return None
    if _COMPACT_DATES[0] <= low and high <= _COMPACT_DATES[1] and (numbers % 10_000 <= 1231).all():
        return "a time"
    distinct = len(np.unique(numbers)) == len(numbers)
    numbers_rows = distinct and (bool((steps > 0).all()) or np.ptp(numbers) < len(numbers))
    return "an id" if numbers_rows else None


def likely_missing_code(sample: Columns, features: Sequence[str]) -> float | None:
    """A round value, such as -200 or 9999, that recurs far outside all the other values."""
    for field, name in enumerate(sample.fields):
        numbers = sample.numbers(field)
        values, counts = np.unique(numbers[np.isfinite(numbers)], return_counts=True)
        if name not in features or len(values) < _ENOUGH:
            continue
        if counts[0] > 1 and values[0] <= -9 and values[0] % 1 == 0 and values[1] >= 0:
            return float(values[0])
        for end, inner in ((0, 1), (-1, -2)):
            nines = re.fullmatch(r"-?99+", f"{values[end]:g}")
            if nines and counts[end] > 1 and abs(values[end]) > 3 * abs(values[inner]):
                return float(values[end])
    return None
