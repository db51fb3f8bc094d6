"""Avro records: fastavro parses the schema, and Polars decodes the wanted fields."""

import contextlib
import functools
import io
import json
from collections.abc import Iterator, Sequence
from typing import Any

import fastavro
import numpy as np
import polars as pl
from fastavro.schema import SchemaParseException, UnknownType

from flink_isca.decode.raw import RawRecords
from flink_isca.decode.schemas import wire
from flink_isca.decode.schemas.avro_program import Program, record_of
from flink_isca.decode.schemas.schema import (
    Decoding,
    Paths,
    Schema,
    SchemaError,
    rows_without,
)

_SYNC = bytes(16)
_CONTAINER = fastavro.parse_schema(
    {
        "type": "record",
        "name": "start",
        "fields": [
            {"name": "magic", "type": {"type": "fixed", "name": "magic", "size": 4}},
            {"name": "meta", "type": {"type": "map", "values": "string"}},
            {"name": "sync", "type": {"type": "fixed", "name": "sync", "size": len(_SYNC)}},
            {"name": "count", "type": "long"},
            {"name": "size", "type": "long"},
        ],
    }
)


class AvroSchema(Schema):
    def __init__(self, texts: Sequence[str | bytes], name: str) -> None:
        """The last text is the schema. It may use the names that those before it define."""
        self.name, self._types = name, dict[str, Any]()
        self._program = functools.lru_cache(maxsize=4)(self._compile)
        try:
            for text in texts:
                if isinstance(schema := json.loads(text), dict) and schema.get("type") == "object":
                    raise SchemaError("it is a JSON Schema, and JSON is read without one")
                # Inside a record, every kind of schema is parsed alike.
                whole = record_of("_whole", {"value": schema})
                self._whole: Any = fastavro.parse_schema(
                    whole, self._types, _ignore_default_error=True
                )
            self._program(frozenset())
        except SchemaError:
            raise
        except UnknownType as error:
            raise SchemaError(f"it uses the type {error.name}, which it does not define") from None
        except RecursionError:
            raise SchemaError("it nests too deeply") from None
        except (SchemaParseException, ValueError, TypeError, LookupError, AttributeError) as error:
            raise SchemaError(f"it is not a valid Avro schema ({error!s:.200})") from None

    def events(self, bodies: RawRecords) -> Iterator[Any]:
        verdicts = self._program(frozenset()).run(bodies).verdicts
        for row in np.flatnonzero(verdicts[:, 0] == wire.SOUND).tolist():
            with contextlib.suppress(ValueError, ArithmeticError):  # such as a date in no year
                whole: Any = fastavro.schemaless_reader(io.BytesIO(bodies[row]), self._whole, None)
                yield from whole["value"] if isinstance(whole["value"], list) else [whole["value"]]

    def split(self, block: bytes, count: int) -> np.ndarray | None:
        """Where each record of a file's block ends, unless the block is damaged."""
        spans = RawRecords.within(block, np.zeros(count, int), np.full(count, len(block)))
        verdicts = self._program(frozenset()).run(spans, in_a_row=True).verdicts
        return None if verdicts.any() or spans.ends[-1] < len(block) else spans.ends

    def _decode(self, bodies: RawRecords, paths: Paths, faults: dict[int, str]) -> list[Decoding]:
        program, rows = self._program(paths or frozenset([""])), rows_without(faults, len(bodies))
        kept, doubles, verdicts = program.run(bodies.take(rows) if faults else bodies)
        faults.update(wire.damages(self.name, rows, verdicts, program.fields))
        if not (sound := verdicts[:, 0] == wire.SOUND).all():
            rows, doubles = rows[sound], doubles.compress(sound, axis=1)
        if not len(rows):
            return []
        start = {"magic": b"Obj\x01", "meta": {"avro.schema": program.kept_schema}, "sync": _SYNC}
        fastavro.schemaless_writer(
            head := io.BytesIO(), _CONTAINER, start | {"count": len(rows), "size": len(kept)}
        )
        frame = pl.read_avro(io.BytesIO(b"".join([head.getvalue(), kept.data, _SYNC])))
        ready = dict(zip(program.doubles, map(pl.Series, doubles), strict=True))
        return [Decoding(program.shape, frame.to_series(), rows, ready)]

    def _compile(self, paths: Paths) -> Program:
        root = self._whole["fields"][0]["type"]
        branches = root if isinstance(root, list) else [root]
        if any(isinstance(kind, dict) and kind["type"] == "array" for kind in branches):
            paths |= {f"0.{path}" for path in paths}  # each item is an event
        return Program(root, paths, self._types)
