"""Give columns their meaning: each record becomes an event, or is rejected with a reason."""

import reprlib
from collections.abc import Sequence

import numpy as np
import polars as pl
import pyarrow as pa

from flink_isca.decode.columns import ABSENT, NESTED, Columns
from flink_isca.decode.events import POSITION, TIME, VALUES, WEIGHT, Events, position_of
from flink_isca.decode.origin import Decoded, Origin
from flink_isca.decode.rejected import Cause, Rejected
from flink_isca.decode.settings import KAFKA_KEY, MAX_KEY_BYTES, InputSettings, Rule
from flink_isca.decode.times import read_times
from flink_isca.limits import LONGEST_ID

WHOLE_STREAM = "all"  # the key when no field is one
MAX_VALUE = 1e100
MAX_WEIGHT = 1e15


class Decoder:
    def __init__(
        self, settings: InputSettings, rules: Sequence[Rule] = (), also: Sequence[str] = ()
    ) -> None:
        """`also` names further fields that the caller wants to find in the columns."""
        self.settings, self.rules = settings, rules
        key = None if settings.key == KAFKA_KEY else settings.key
        roles = (key, settings.time, settings.id, settings.weight)
        names = (*settings.features, *roles, *(rule.field for rule in rules), *also)
        self.fields = tuple(dict.fromkeys(name for name in names if name is not None))

    def decode(self, columns: Columns, origin: Origin) -> Decoded:
        """`columns` hold this decoder's `fields`."""
        batch = _Batch(columns, origin, self.settings)
        keys, codes = batch.keys()
        table = np.empty((len(columns), VALUES.start + len(self.settings.features)))
        table[:, WEIGHT] = batch.weights(self.rules)
        table[:, POSITION] = batch.positions().view(np.float64)
        table[:, TIME] = batch.times()
        table[:, VALUES] = batch.values()
        events = Events(keys, codes, table, batch.ids())
        rows = np.flatnonzero(batch.accepted)
        rejected = [
            Rejected.of(columns.record(row), origin.locate(row), *batch.faults[row])
            for row in sorted(batch.faults)
        ]
        return Decoded(events.take(rows) if rejected else events, rejected, rows)


class _Batch:
    """Reads one role at a time, noting the first fault of each record."""

    def __init__(self, columns: Columns, origin: Origin, settings: InputSettings) -> None:
        self.columns, self.origin, self.settings = columns, origin, settings
        self._places = {name: place for place, name in enumerate(columns.fields)}
        self.faults: dict[int, tuple[Cause, str]] = {
            row: ("format", reason) for row, reason in columns.unreadable.items()
        }
        self.accepted = np.ones(len(columns), bool)
        self.accepted[list(self.faults)] = False

    def keys(self) -> tuple[list[str], np.ndarray]:
        name = self.settings.key
        if name is None:
            return [WHOLE_STREAM], np.zeros(len(self.columns), np.int32)
        if name == KAFKA_KEY:
            encoded = pa.array(self.origin.keys, pa.binary()).dictionary_encode()
            keys = [key.decode(errors="backslashreplace") for key in encoded.dictionary.to_pylist()]
        else:
            encoded = self.columns.text(self._field(name)).to_arrow().dictionary_encode()
            keys = pl.Series(encoded.dictionary).to_list()
        codes = encoded.indices.fill_null(len(keys)).to_numpy()
        usable = np.array([0 < len(key.encode()) <= MAX_KEY_BYTES for key in keys] + [False])
        expected = f"text or a number of 1 to {MAX_KEY_BYTES} bytes"
        if name == KAFKA_KEY:
            self._reject(~usable[codes], "key", f"the record's Kafka key must be {expected}")
        else:
            self._reject_field(~usable[codes], "key", name, expected)
        return keys, codes

    def positions(self) -> np.ndarray:
        record_times, partitions = self.origin.record_times, self.origin.partitions
        if record_times is None:
            return np.zeros(len(self.columns), np.int64)
        limit = self.settings.max_future
        reason = f"the record's own time is more than {limit} ahead of the clock"
        self._reject(record_times > (self.origin.now + limit) * 1000, "time", reason)
        return position_of(record_times, np.zeros(1, int) if partitions is None else partitions)

    def times(self) -> np.ndarray | float:
        name, record_times = self.settings.time, self.origin.record_times
        if name is None:
            return np.nan if record_times is None else record_times / 1000
        times = read_times(self.columns, self._field(name), self.settings.time_unit)
        expected = "ISO 8601, or epoch seconds or milliseconds"
        self._reject_field(np.isnan(times), "time", name, expected)
        limit = self.settings.max_future
        own = self.origin.now if record_times is None else record_times / 1000
        clock = "the clock" if record_times is None else "the record's own time"
        expected = f"at most {limit} (input.max_future) ahead of {clock}"
        self._reject_field(times > own + limit, "time", name, expected)
        return times

    def values(self) -> np.ndarray:
        features = self.settings.features
        fields = [self._field(name) for name in features]
        values = self.columns.matrix(fields)
        if len(values) and values.min() >= -MAX_VALUE and values.max() <= MAX_VALUE:
            return values
        present = self.columns.kinds[:, fields] != ABSENT
        wrong = present & ~(np.abs(values) <= MAX_VALUE)
        for field in np.flatnonzero(wrong.any(axis=0)):
            self._reject_field(
                wrong[:, field], "feature", features[field], f"a number within ±{MAX_VALUE:g}"
            )
        self._reject(~present.any(axis=1), "feature", "the record has none of the features")
        return values

    def weights(self, rules: Sequence[Rule]) -> np.ndarray:
        weights = np.ones(len(self.columns))
        for rule in rules:
            met = self._meets(rule)
            if rule.exclude:
                self._reject(met, "excluded", f"excluded by the rule on {rule.field!r}")
            weights[met] *= rule.weight
        if (name := self.settings.weight) is not None:
            field = self._field(name)
            given = np.where(self.columns.kinds[:, field] == ABSENT, 1, self.columns.numbers(field))
            usable = (given >= 0) & (given <= MAX_WEIGHT)
            self._reject_field(~usable, "weight", name, f"a number from 0 to {MAX_WEIGHT:g}")
            weights[usable] *= given[usable]
        return weights

    def ids(self) -> np.ndarray | None:
        if (name := self.settings.id) is None:
            return None
        ids = self.columns.text(self._field(name)).fill_null("")
        lengths = ids.str.len_bytes().to_numpy()
        wrong = (lengths > LONGEST_ID) | (self.columns.kinds[:, self._field(name)] == NESTED)
        wrong |= ids.str.contains(r"[\x00-\x1f]").to_numpy()
        self._reject_field(wrong, "id", name, f"printable text of at most {LONGEST_ID} bytes")
        width = lengths.max(where=~wrong, initial=1)
        return ids.cast(pl.Binary).to_numpy().astype(f"S{width}")

    def _meets(self, rule: Rule) -> np.ndarray:
        field = self._field(rule.field)
        met = np.ones(len(self.columns), bool)
        if rule.one_of:
            met[:] = False
            if words := [value for value in rule.one_of if isinstance(value, str)]:
                met |= self.columns.text(field).is_in(words).fill_null(False).to_numpy()
            if numbers := [value for value in rule.one_of if not isinstance(value, str)]:
                met |= np.isin(self.columns.numbers(field), numbers)
        if rule.above is not None:
            met &= self.columns.numbers(field) > rule.above
        if rule.below is not None:
            met &= self.columns.numbers(field) < rule.below
        return met

    def _field(self, name: str) -> int:
        return self._places[name]

    def _reject(self, wrong: np.ndarray, cause: Cause, reason: str) -> None:
        self.faults.update(dict.fromkeys(self._claim(wrong), (cause, reason)))

    def _reject_field(self, wrong: np.ndarray, cause: Cause, name: str, expected: str) -> None:
        if not (rows := self._claim(wrong)):
            return
        field = self._field(name)
        for row, text in zip(rows, self.columns.text(field).gather(rows), strict=True):
            if self.columns.kinds[row, field] == ABSENT:
                came = "is null or absent"
            else:
                came = "is an object or array" if text is None else f"is {reprlib.repr(text)}"
            self.faults[row] = cause, f"the {cause} {name!r} {came}; expected {expected}"

    def _claim(self, wrong: np.ndarray) -> list[int]:
        rows = np.flatnonzero(wrong & self.accepted)
        self.accepted[rows] = False
        return rows.tolist()
