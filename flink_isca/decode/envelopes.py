"""What producers wrap around an event: JSON in a string, and Debezium's and Kafka Connect's forms.

A field keeps the name under which it is sent, as in `payload.after.amount`.
"""

import contextlib
import functools
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from flink_isca.decode import logical
from flink_isca.decode.columns import NESTED, TEXT, Columns, FrameColumns
from flink_isca.decode.json_columns import JsonColumns
from flink_isca.decode.json_scan import MAX_DEPTH, OPEN_OBJECT
from flink_isca.decode.layered import Layer, LayeredColumns
from flink_isca.decode.settings import MAX_FEATURES

CONNECT_DATES = "io.debezium.time.Date", "org.apache.kafka.connect.data.Date"
_CONNECT_DECIMAL = "org.apache.kafka.connect.data.Decimal"
_PAYLOAD = "payload."
_NO_ROW = {"d": "delete", "t": "truncate", "m": "message"}  # by Debezium's `op`
_BASE64 = re.compile(r"(?:[\w+/]{4}){0,5}[\w+/]{2}[\w+/=]{2}", re.ASCII)


@functools.lru_cache(maxsize=16)
def with_envelopes(fields: tuple[str, ...]) -> tuple[str, ...]:
    """The fields, and after them those that `unwrapped` needs to see."""
    more = [*_parents(fields), *_operations(fields)]
    if any(name.startswith(_PAYLOAD) for name in fields):
        more.append("schema")
    return tuple(dict.fromkeys([*fields, *more]))


def unwrapped(columns: Columns, fields: Sequence[str]) -> Columns:
    """`columns` have the fields that `with_envelopes` names, and are used up."""
    layers, unreadable = [], _deletes(columns, fields)
    if isinstance(columns, JsonColumns):
        layers += [*_variable_decimals(columns, fields), *_described_values(columns, fields)]
    for parent in _parents(tuple(fields)):
        if layer := _json_in_text(columns, parent, fields):
            layers.append(layer)
            for row, reason in layer.columns.unreadable.items():
                why = reason.removeprefix("the record ")
                unreadable[int(layer.rows[row])] = f"the text in {parent!r} {why}"
    if not layers and not unreadable:
        columns.fields, wanted = fields, np.s_[:, : len(fields)]
        columns.kinds, columns.plain_numbers = columns.kinds[wanted], columns.plain_numbers[wanted]
        return columns
    whole = Layer(columns, np.arange(len(columns)))
    return LayeredColumns(len(columns), columns.record, fields, [whole, *layers], unreadable)


def field_names(events: Iterable[Any]) -> list[str]:
    """The dotted name of each value in some events, in the order first met. An array is one."""
    names: dict[str, None] = {}
    for event in events:
        if isinstance(event, dict):
            if isinstance(event.get("schema"), dict) and "payload" in event:
                event = {name: value for name, value in event.items() if name != "schema"}
            names.update(dict.fromkeys(_leaves(event, "", MAX_DEPTH)))
    return list(names)[: 2 * MAX_FEATURES]


def outside_the_row(names: Sequence[str]) -> set[str]:
    """Of the fields of Debezium's change events, those that are not the row as it now is."""
    for prefix in ("", _PAYLOAD):
        row = f"{prefix}after."
        if f"{prefix}op" in names and any(name.startswith(row) for name in names):
            return {name for name in names if not name.startswith(row)}
    return set()


def decimal_advice(name: str, text: str) -> str:
    """What to add to the reason when text is no number. Mostly nothing."""
    if "after" in name.split(".")[:2] and "." in name and _BASE64.fullmatch(text):
        return (
            ". If this is one of Debezium's decimals, its scale was not sent: give the connector "
            "decimal.handling.mode=string, or schemas.enable=true"
        )
    return ""


@functools.lru_cache(maxsize=16)
def _parents(fields: tuple[str, ...]) -> tuple[str, ...]:
    above = (name[:end] for name in fields for end in range(1, len(name)) if name[end] == ".")
    return tuple(dict.fromkeys(above))


def _operations(fields: Sequence[str]) -> list[str]:
    """Where Debezium says what happened, if only the row after the change is wanted."""
    return [
        f"{prefix}op"
        for prefix in ("", _PAYLOAD)
        if any(name.startswith(f"{prefix}after.") for name in fields)
        and not any(name.startswith(f"{prefix}before.") for name in fields)
    ]


def _deletes(columns: Columns, fields: Sequence[str]) -> dict[int, str]:
    reasons = {}
    for operation in _operations(fields):
        after = operation.removesuffix("op") + "after"
        within = [
            place for place, name in enumerate(columns.fields) if f"{name}.".startswith(f"{after}.")
        ]
        if len(rows := np.flatnonzero(~columns.kinds[:, within].any(axis=1))):
            codes = columns.text(columns.fields.index(operation)).gather(rows)
            for row, code in zip(rows.tolist(), codes, strict=True):
                if code in _NO_ROW:
                    reasons[row] = (
                        f"the record is a Debezium {_NO_ROW[code]}, which has no {after!r}"
                    )
    return reasons


def _json_in_text(columns: Columns, parent: str, fields: Sequence[str]) -> Layer | None:
    field = columns.fields.index(parent)
    if not (columns.kinds[:, field] == TEXT).any():
        return None
    text, prefix = columns.text(field), f"{parent}."
    rows = text.str.contains(r'^\s*\{\s*"').arg_true().to_numpy()
    inner = tuple(name.removeprefix(prefix) for name in fields if name.startswith(prefix))
    scanned = JsonColumns.of(text.gather(rows).to_arrow(), with_envelopes(inner))
    return Layer(unwrapped(scanned, inner), rows, prefix)


def _variable_decimals(columns: JsonColumns, fields: Sequence[str]) -> Iterator[Layer]:
    """A decimal whose scale varies is sent as `{"scale": 2, "value": "AAX/"}`."""
    is_nested = columns.kinds == NESTED
    if np.count_nonzero(is_nested) == sum(map(np.count_nonzero, is_nested.T[len(fields) :])):
        return
    for field in np.flatnonzero(is_nested[:, : len(fields)].any(axis=0)).tolist():
        nested = columns.nested(field)
        if len(rows := np.flatnonzero(nested.byte(0) == OPEN_OBJECT)):
            parts = JsonColumns.of(nested.take(rows).to_arrow(), ("value", "scale"))
            digits = parts.text(0).set(pl.Series(parts.kinds[:, 0] != TEXT), None)
            scales = parts.text(1).cast(pl.Int32, strict=False)
            yield from _layers(fields[field], rows, _from_base64(digits, scales))


def _described_values(columns: JsonColumns, fields: Sequence[str]) -> Iterator[Layer]:
    """Only the `schema` beside a `payload` says which text is a decimal and which count a date."""
    if "schema" not in columns.fields:
        return
    schemas = columns.nested(columns.fields.index("schema")).to_arrow().dictionary_encode()
    codes = schemas.indices.to_numpy()
    for code, schema in enumerate(schemas.dictionary.to_pylist()):
        for name, read in _readings(schema).items():
            if name in fields:
                field, rows = fields.index(name), np.flatnonzero(codes == code)
                if read is not _from_days:  # a converter may be set to send decimals as numbers
                    rows = rows[columns.kinds[rows, field] == TEXT]
                yield from _layers(name, rows, read(columns.text(field).gather(rows)))


@functools.lru_cache(maxsize=16)
def _readings(schema: bytes) -> dict[str, logical.Reading]:
    readings: dict[str, logical.Reading] = {}

    def visit(kind: Any, name: str) -> None:
        if kind.get("name") == _CONNECT_DECIMAL:
            scale = int(kind["parameters"]["scale"])
            readings[name] = functools.partial(_from_base64, scales=scale)
        elif kind.get("name") in CONNECT_DATES:
            readings[name] = _from_days
        for inner in kind.get("fields", ()):
            visit(inner, f"{name}.{inner['field']}")

    # It may be some other thing called `schema`.
    with contextlib.suppress(ValueError, TypeError, LookupError, AttributeError, OverflowError):
        visit(json.loads(schema), "payload")
    return readings


def _from_base64(text: pl.Series, scales: pl.Series | int) -> list[pl.Series]:
    return logical.decimals(text.set(text == "", None).str.decode("base64", strict=False), scales)


def _from_days(text: pl.Series) -> list[pl.Series]:
    return logical.days(text.cast(pl.Int64, strict=False))


def _layers(name: str, rows: np.ndarray, values: list[pl.Series]) -> list[Layer]:
    return [Layer(FrameColumns(column.to_frame(name), [name]), rows) for column in values]


def _leaves(event: dict[str, Any], prefix: str, depth: int) -> Iterator[str]:
    for name, value in event.items():
        path = prefix + name.encode(errors="replace").decode()
        if not isinstance(value, dict) or _is_decimal(value):
            yield path
            value = _object_in(value)
        if value and depth:
            yield from _leaves(value, f"{path}.", depth - 1)


def _is_decimal(value: dict[str, Any]) -> bool:
    digits = value.get("value")
    is_coded = isinstance(digits, bytes) or (isinstance(digits, str) and _BASE64.fullmatch(digits))
    return len(value) == 2 and isinstance(value.get("scale"), int) and bool(is_coded)


def _object_in(value: Any) -> dict[str, Any] | None:
    if isinstance(value, str) and value.lstrip().startswith("{"):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(value, parse_int=str)
    return None
