"""An Avro schema as the program that checks its records and keeps their wanted fields."""

import contextlib
import functools
import itertools
import json
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from flink_isca.decode import logical
from flink_isca.decode.envelopes import CONNECT_DATES
from flink_isca.decode.json_scan import MAX_DEPTH
from flink_isca.decode.raw import RawRecords
from flink_isca.decode.schemas import avro_scan as op
from flink_isca.decode.schemas.schema import (
    Paths,
    Shape,
    by_field,
    check_wanted_types,
    in_items,
    in_values,
)

_PLAIN = {
    "boolean": (op.BOOLEAN, 0),
    "int": (op.WHOLE, 32),
    "long": (op.WHOLE, 64),
    "float": (op.FIXED, 4),
    "double": (op.FIXED, 8),
    "bytes": (op.BYTES, 0),
    "string": (op.STRING, 0),
}
_DOUBLES = "double", ["null", "double"], ["double", "null"]
_PER_SECOND = {"millis": 1e3, "micros": 1e6, "nanos": 1e9}
_VARIABLE_DECIMAL = {"scale": "int", "value": "bytes"}  # the fields of Debezium's


class Scanned(NamedTuple):
    kept: np.ndarray
    doubles: np.ndarray
    verdicts: np.ndarray


class Program:
    """What `avro_scan` runs, with the schema and the shape of what it keeps."""

    def __init__(self, root: Any, paths: Paths, types: dict[str, Any]) -> None:
        self._types, self._field, self._numbers = types, "", itertools.count()
        self._depth = 0
        self._rows: list[list[int]] = []
        self._calls: list[tuple[int, str]] = []
        self.fields: list[str] = []  # the one that each operation reads
        self.doubles: dict[str, int] = {}  # by name, the rows of those that need no decoding
        self._prefix: str | None = ""  # of the present record's fields, outside arrays and maps
        if paths:
            kept, self.shape = self._keep(root, paths)
            self.kept_schema = json.dumps(record_of("whole", {"value": kept}))
        else:
            self._pass(root)
        self._add(op.RETURN)
        starts: dict[str, int] = {}
        for place, name in self._calls:  # which grows meanwhile
            if name not in starts:
                starts[name] = len(self._rows)
                self._fields(types[name], frozenset())
                self._add(op.RETURN)
            self._rows[place][1] = starts[name]
        self._code = np.array(self._rows, np.int64)

    def run(self, bodies: RawRecords, in_a_row: bool = False) -> Scanned:
        room = 64 + (0 if in_a_row else 2 * int(bodies.sizes.sum()))
        spans, stack = (bodies.data, bodies.starts, bodies.ends), np.empty(MAX_DEPTH, np.int64)
        doubles = np.full((len(self.doubles), len(bodies)), np.nan)
        while True:
            kept, verdicts = np.empty(room, np.uint8), np.zeros((len(bodies), 2), np.int32)
            outputs = kept, doubles.view(np.int64), verdicts
            if (used := op.scan(*spans, in_a_row, self._code, stack, *outputs)) != op.NO_ROOM:
                return Scanned(kept[:used], doubles, verdicts)
            room *= 4

    def _keep(self, kind: Any, paths: Paths) -> tuple[Any, Shape]:
        """Add what reads a value and keeps it, in one of the few types that Polars decodes."""
        self._depth += 1
        check_wanted_types(number := next(self._numbers), self._depth)
        kept = self._keep_named(self._resolved(kind), paths, f"type{number}")
        self._depth -= 1
        return kept

    def _keep_named(self, kind: Any, paths: Paths, name: str) -> tuple[Any, Shape]:
        if kind["type"] == "union":
            return self._union(kind["branches"], paths, name)
        if kind["type"] == "record":
            is_decimal = {one["name"]: one["type"] for one in kind["fields"]} == _VARIABLE_DECIMAL
            fields = self._fields(kind, paths | {"scale", "value"} if is_decimal else paths)
            shapes = {field: shape for field, (_, shape) in fields.items()}
            if not fields:
                self._add(op.WRITE, 0, 1, True)
            kept = {field: kept for field, (kept, _) in fields.items()} or {"none": "boolean"}
            read = logical.scaled_decimals if is_decimal else None
            return record_of(name, kept), Shape("record", shapes, read)
        if kind["type"] in ("array", "map"):
            with self._blocks(kind, True):
                if kind["type"] == "array":
                    kept, shape = self._keep(kind["items"], in_items(paths))
                else:
                    value, shape = self._keep(kind["values"], in_values(paths))
                    kept = record_of(name, {"key": "string", "value": value})
            whole = Shape("list" if kind["type"] == "array" else "map", {"item": shape})
            return {"type": "array", "items": kept}, whole
        if kind["type"] == "null":
            self._add(op.WRITE, op.NULL, 1, True)
            return ["null", "boolean"], Shape("value")
        self._add(*_operation(kind), 0, True)
        plain = {"enum": "long", "fixed": {"type": "fixed", "name": name, "size": kind.get("size")}}
        return plain.get(kind["type"], kind["type"]), Shape("value", read=_reading(kind))

    def _pass(self, kind: Any) -> None:
        """Add what only checks a value."""
        kind = self._resolved(kind)
        if kind["type"] == "union":
            self._union(kind["branches"], None, "")
        elif kind["type"] == "record":
            self._calls.append((self._add(op.CALL), kind["name"]))
        elif kind["type"] in ("array", "map"):
            with self._blocks(kind, False):
                self._pass(kind["items" if kind["type"] == "array" else "values"])
        elif kind["type"] != "null":
            self._add(*_operation(kind))

    def _fields(self, record: Any, paths: Paths) -> dict[str, tuple[Any, Shape]]:
        kept, outer, prefix = {}, self._field, self._prefix
        if len({field["name"] for field in record["fields"]}) < len(record["fields"]):
            raise ValueError(f"{record['name']} has two fields of one name")
        wanted = by_field(paths)
        for field in record["fields"]:
            self._field = name = field["name"]
            self._prefix = None if prefix is None else f"{prefix}{name}."
            if not (within := wanted.get(name)):
                self._pass(field["type"])
            elif prefix is not None and field["type"] in _DOUBLES:
                self._pass(field["type"])
                row = self.doubles.setdefault(prefix + name, len(self.doubles))
                self._rows[-1][:2] = op.DOUBLE, row
            else:
                kept[name] = self._keep(field["type"], within)
        self._field, self._prefix = outer, prefix
        return kept

    def _union(self, branches: list[Any], paths: Paths | None, name: str) -> Any:
        """One of several types is kept as a record with an optional field for each."""
        kinds = [self._resolved(branch)["type"] for branch in branches]
        if "union" in kinds or not kinds:
            raise ValueError("a union is empty, or holds another")
        nulls, keep = (
            [place for place, kind in enumerate(kinds) if kind == "null"],
            paths is not None,
        )
        if len(branches) == 2 and len(nulls) == 1:
            start, other = self._add(op.OPTIONAL, nulls[0], 0, keep), branches[1 - nulls[0]]
            kept, shape = None, None
            if paths is None:
                self._pass(other)
            else:
                kept, shape = self._keep(other, paths)
            self._rows[start][2] = len(self._rows)
            return ["null", kept], shape
        self._add(op.UNION, len(branches))
        entries, exits, fields, shapes = [self._add(op.JUMP) for _ in branches], [], {}, {}
        for place, (entry, branch) in enumerate(zip(entries, branches, strict=True)):
            self._rows[entry][1], field = len(self._rows), f"branch{place}"
            if paths is None:
                self._pass(branch)
            elif place in nulls:
                self._add(op.WRITE, op.NULL, len(branches), True)
                fields[field] = ["null", "boolean"]
            else:
                self._add(op.WRITE, op.NULL, place, True)
                self._add(op.WRITE, op.NOT_NULL, 1, True)
                kept, shapes[field] = self._keep(branch, paths)
                self._add(op.WRITE, op.NULL, len(branches) - place - 1, True)
                fields[field] = ["null", kept]
            exits.append(self._add(op.JUMP))
        for place in exits:
            self._rows[place][1] = len(self._rows)
        return record_of(name, fields), Shape("union", shapes)

    @contextlib.contextmanager
    def _blocks(self, kind: Any, keep: bool) -> Iterator[None]:
        """Around what reads an item. A map is sent as an array of keys and values."""
        start = self._add(op.BLOCK, 0, 0, keep)
        if kind["type"] == "map":
            self._add(op.STRING, 0, 0, keep)
        prefix, self._prefix = self._prefix, None
        yield
        self._prefix = prefix
        if len(self._rows) == start + 2 and self._rows[-1][0] == op.FIXED:
            self._rows[start][1] = self._rows[-1][1]
        self._rows[start][2] = self._add(op.NEXT, start) + 1

    def _resolved(self, kind: Any) -> Any:
        if isinstance(kind, list):
            return {"type": "union", "branches": kind}
        if isinstance(kind, str):
            return {"type": kind} if kind in _PLAIN or kind == "null" else self._types[kind]
        return kind

    def _add(self, operation: int, a: int = 0, b: int = 0, keep: bool = False) -> int:
        self._rows.append([operation, a, b, keep])
        self.fields.append(self._field)
        return len(self._rows) - 1


def record_of(name: str, fields: dict[str, Any]) -> dict[str, Any]:
    listed = [{"name": field, "type": kind} for field, kind in fields.items()]
    return {"type": "record", "name": name, "fields": listed}


def _operation(kind: Any) -> tuple[int, int]:
    if kind["type"] == "enum":
        return op.ENUM, len(kind["symbols"])
    if kind["type"] != "fixed":
        return _PLAIN[kind["type"]]
    if not 0 < kind["size"] < 1 << 22:
        raise ValueError(f"{kind['name']} has the size {kind['size']}")
    return op.FIXED, kind["size"]


def _reading(kind: Any) -> logical.Reading | None:
    """A logical type that does not suit its plain one is ignored, as Avro's specification says."""
    meaning = str(kind.get("logicalType"))
    if kind["type"] == "enum":
        symbols = pl.Series(kind["symbols"], dtype=pl.String)
        return lambda column: [symbols.gather(column)]
    if kind["type"] in ("bytes", "fixed"):
        if meaning == "decimal":
            return functools.partial(logical.decimals, scales=int(kind.get("scale") or 0))
        return _uuids if (meaning, kind.get("size")) == ("uuid", 16) else logical.as_base64
    if kind["type"] not in ("int", "long"):
        return None
    if meaning == "date" or kind.get("connect.name") in CONNECT_DATES:
        return logical.days
    what, _, unit = meaning.removeprefix("local-").partition("-")
    if unit in _PER_SECOND and what in ("timestamp", "time"):
        read = logical.times if what == "timestamp" else logical.seconds
        return functools.partial(read, per_second=_PER_SECOND[unit])
    return None


def _uuids(column: pl.Series) -> list[pl.Series]:
    groups = "(.{8})(.{4})(.{4})(.{4})"
    return [column.bin.encode("hex").str.replace(groups, "$1-$2-$3-$4-")]
