"""Read each role of a batch of records, noting the first fault of each record."""

import functools
import reprlib
from collections.abc import Sequence

import numpy as np
import polars as pl
import pyarrow as pa

from flink_isca.decode.columns import ABSENT, NESTED, Columns
from flink_isca.decode.envelopes import decimal_advice
from flink_isca.decode.events import position_of
from flink_isca.decode.numbers import with_whole_numbers
from flink_isca.decode.origin import Origin
from flink_isca.decode.rejected import Cause
from flink_isca.decode.settings import (
    KAFKA_KEY,
    MAX_KEY_BYTES,
    MAX_TEXT,
    InputSettings,
    Rule,
)
from flink_isca.decode.spelled_times import EITHER_ORDER
from flink_isca.decode.times import DAY_COUNTS, read_times
from flink_isca.fields import Field
from flink_isca.limits import LARGEST_VALUE, LONGEST_CATEGORY, LONGEST_ID

WHOLE_STREAM = "all"  # the key when no field is one
MAX_WEIGHT = 1e15

_quoted = reprlib.aRepr.repr_str


class RoleReader:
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
            encoded = self.columns.arrow_text(self._field(name)).dictionary_encode()
            keys = with_whole_numbers(pl.Series(encoded.dictionary)).to_list()
        codes = encoded.indices.fill_null(len(keys)).to_numpy()
        if len(distinct := dict.fromkeys(keys)) < len(keys):
            places = {key: place for place, key in enumerate(distinct)}
            codes = np.array([*map(places.get, keys), len(places)], np.int32)[codes]
            keys = list(distinct)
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
        if partitions is not None:
            return position_of(record_times, partitions)
        # A table's rows have no record clock to set a stray time right, and no replay to differ.
        limit = self.settings.max_future
        reason = f"the record's own time is more than {limit} ahead of the clock"
        self._reject(record_times > (self.origin.now + limit) * 1000, "time", reason)
        return position_of(record_times, np.zeros(1, int))

    def times(self) -> np.ndarray | float:
        name, record_times = self.settings.time, self.origin.record_times
        if name is None:
            return np.nan if record_times is None else record_times / 1000
        times = read_times(self.columns, self._field(name), self.settings)
        if (unread := np.isnan(times)).any():
            self._reject_times(unread, name)
        limit = self.settings.max_future
        own = self.origin.now if record_times is None else record_times / 1000
        clock = "when the file was written" if record_times is None else "the record's own time"
        expected = f"at most {limit} (input.max_future) ahead of {clock}"
        self._reject_field(times > own + limit, "time", name, expected)
        return times

    def numbers(self, names: list[str]) -> np.ndarray:
        values = self.columns.matrix([self._field(name) for name in names])
        if len(values) and values.min() >= -LARGEST_VALUE and values.max() <= LARGEST_VALUE:
            return values
        unusable = ~(np.abs(values) <= LARGEST_VALUE)
        for column in np.flatnonzero(unusable.any(axis=0)):
            name = names[column]
            wrong = unusable[:, column] & self.columns.has_value(self._field(name))
            expected = f"a number within ±{LARGEST_VALUE:g}"
            if wrong.any():
                is_nested = self.columns.kinds[:, self._field(name)] == NESTED
                is_word = np.isnan(values[:, column]) & ~is_nested
                other = "{}, unless the field is in input.{}".format
                self._reject_field(wrong & is_nested, "feature", name, other(expected, "arrays"))
                self._reject_field(wrong & is_word, "feature", name, other(expected, "categories"))
                self._reject_field(wrong, "feature", name, expected)
        if zeros := set(self.settings.absent_as_zero):
            values = np.where(np.isnan(values) & [name in zeros for name in names], 0, values)
        return values

    def category(self, name: str) -> pl.Series:
        field = self._field(name)
        values = self.columns.categories(field)
        wrong = (values.str.len_bytes() > LONGEST_CATEGORY).fill_null(False).to_numpy()
        wrong = wrong | (self.columns.kinds[:, field] == NESTED)
        self._reject_field(wrong, "feature", name, f"text of at most {LONGEST_CATEGORY} bytes")
        return values.set(pl.Series(wrong), None)

    def array(self, feature: Field) -> np.ndarray:
        """An empty array is missing, since Protobuf cannot tell one from an absent one."""
        name, field = feature.name, self._field(feature.name)
        lists = self.columns.lists(field)
        lengths = lists.list.len().cast(pl.Int64).fill_null(-1).to_numpy()
        expected = f"an array of {feature.length:,} numbers"
        if (lengths < 0).any():
            wrong = (lengths < 0) & self.columns.has_value(field)
            self._reject_field(wrong, "feature", name, expected, "is not a flat array of numbers")
        fits = lengths == feature.length
        for row in self._claim(~fits & (lengths > 0)):
            came = f"has {lengths[row]:,} items"
            self.faults[row] = "feature", f"the feature {name!r} {came}; expected {expected}"
        items = lists.filter(fits).to_arrow().flatten().to_numpy(zero_copy_only=False)
        values = items.reshape(-1, feature.length)
        if not fits.all():
            values = np.full((len(fits), feature.length), np.nan)
            values[fits] = items.reshape(-1, feature.length)
        usable = (values.min(axis=1) >= -LARGEST_VALUE) & (values.max(axis=1) <= LARGEST_VALUE)
        reason = f"the feature {name!r} has an item that is no number within ±{LARGEST_VALUE:g}"
        self._reject(fits & ~usable, "feature", reason)
        return values

    def require_a_feature(self, values: np.ndarray) -> None:
        lacking = np.isnan(values[:, :1]).all(axis=1)
        if lacking.any():
            lacking[lacking] = np.isnan(values[lacking]).all(axis=1)
            self._reject(lacking, "feature", "the record has none of the features")

    def described(self, described: Field) -> np.ndarray | pl.Series:
        """What cannot be used is missing, since describing a field must change no cluster."""
        field = self._field(described.name)
        if described.kind == "category":
            return self.columns.categories(field).str.head(LONGEST_CATEGORY)
        if described.kind == "text":
            return self.columns.text(field).str.head(MAX_TEXT).replace("", None)
        values = self.columns.numbers(field)
        if described.name in self.settings.absent_as_zero:
            values = np.where(self.columns.has_value(field), values, 0)
        return np.where(np.abs(values) <= LARGEST_VALUE, values, np.nan)[:, None]

    def weights(self, rules: Sequence[Rule]) -> np.ndarray:
        weights = np.ones(len(self.columns))
        for rule in rules:
            met = self._meets(rule)
            if rule.exclude:
                self._reject(met, "excluded", f"excluded by the rule on {rule.field!r}")
            weights[met] *= rule.weight
        if (name := self.settings.weight) is not None:
            field = self._field(name)
            given = np.where(self.columns.has_value(field), self.columns.numbers(field), 1)
            usable = (given >= 0) & (given <= MAX_WEIGHT)
            self._reject_field(~usable, "weight", name, f"a number from 0 to {MAX_WEIGHT:g}")
            weights[usable] *= given[usable]
        return weights

    def ids(self) -> np.ndarray | None:
        if (name := self.settings.id) is None:
            return None
        return self._names(self.columns.text(self._field(name)), "id", name, shortest=0)

    def entities(self, name: str) -> np.ndarray:
        text = with_whole_numbers(self.columns.text(self._field(name)))
        return self._names(text, "entity", name, shortest=1)

    def _names(self, text: pl.Series, cause: Cause, name: str, shortest: int) -> np.ndarray:
        """As UTF-8 of a fixed width."""
        text = text.fill_null("")
        lengths = text.str.len_bytes().to_numpy()
        wrong = (lengths < shortest) | (lengths > LONGEST_ID)
        wrong |= self.columns.kinds[:, self._field(name)] == NESTED
        wrong |= text.str.contains(r"[\x00-\x1f]").to_numpy()
        self._reject_field(wrong, cause, name, f"printable text of at most {LONGEST_ID} bytes")
        lengths = lengths * ~wrong
        names = np.zeros((len(text), lengths.max(initial=1)), np.uint8)
        joined = text.filter(~wrong).str.join().cast(pl.Binary).item()
        names[np.arange(names.shape[1]) < lengths[:, None]] = np.frombuffer(joined, np.uint8)
        return names.view(f"S{names.shape[1]}")[:, 0]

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

    def _reject_times(self, unread: np.ndarray, name: str) -> None:
        """With the setting that would decide, where a time could be read in several ways."""
        if self.settings.time_format:
            expected = f"a time in the format {self.settings.time_format!r}"
            return self._reject_field(unread, "time", name, expected)
        text = self.columns.text(self._field(name))
        counts = text.cast(pl.Float64, strict=False).to_numpy()
        days = (counts >= DAY_COUNTS[0]) & (counts <= DAY_COUNTS[1])
        expected = "a time after 1 January 1970. Is a clock unset? If not, set input.time_unit"
        self._reject_field(unread & days, "time", name, f"{expected} to d (days) or s")
        expected = "ISO 8601, or epoch seconds or milliseconds"
        if self.settings.day_first is None:
            either = text.str.contains(EITHER_ORDER).fill_null(False).to_numpy()
            self._reject_field(unread & either, "time", name, f"{expected}, or input.day_first")
        return self._reject_field(unread, "time", name, expected)

    def _reject_field(
        self,
        wrong: np.ndarray,
        cause: Cause,
        name: str,
        expected: str,
        nested: str = "is an object or array",
    ) -> None:
        if not (rows := self._claim(wrong)):
            return
        field = self._field(name)

        @functools.cache
        def fault(text: str | None, is_absent: bool) -> tuple[Cause, str]:
            came = nested if text is None else f"is {_quoted(text, 1)}"
            came = "is null or absent" if is_absent else came
            advice = decimal_advice(name, text) if text and cause in ("feature", "weight") else ""
            return cause, f"the {cause} {name!r} {came}; expected {expected}{advice}"

        texts = self.columns.text(field).gather(rows).to_list()
        absent = (self.columns.kinds[rows, field] == ABSENT).tolist()
        self.faults.update(zip(rows, map(fault, texts, absent), strict=True))

    def _claim(self, wrong: np.ndarray) -> list[int]:
        rows = np.flatnonzero(wrong & self.accepted)
        self.accepted[rows] = False
        return rows.tolist()
