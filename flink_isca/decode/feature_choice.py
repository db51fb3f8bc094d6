"""Which fields of a sample look like features, and why the others do not."""

import collections
import re
import reprlib
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from flink_isca.decode.columns import Columns
from flink_isca.decode.envelopes import outside_the_row
from flink_isca.decode.kinds import FieldSample
from flink_isca.decode.settings import MAX_FEATURES, InputSettings
from flink_isca.decode.times import parse_times
from flink_isca.fields import Field

_STRAY_SHARE, _STRAY_RECORDS = 0.1, 2  # so few bad records do not disqualify a field
_PRESENT_SHARE = 0.05
_FEW_VALUES = 50
_ENOUGH = 10  # records to call a pattern no accident
_THING = "user|customer|cust|client|account|session|device|order|invoice|item|product|event|row"
_ID_NAME = re.compile(
    rf"(.* )?(id|uid|uuid|guid|idx|seq|sku|zip|postcode|phone)|id .*|index|key|unnamed"
    rf"|({_THING}) ?(id|no|nr|number|code|key)?"
)
_CODE_NAME = re.compile(
    r"(.* )?(type|code|category|kind|status|channel)"
    r"|browser|os|operating systems?|region|country|zone"
)
_TIME_WORDS = {"ts", "timestamp", "epoch", "date", "datetime", "at"}
_CALENDAR_NAME = re.compile(r"(time|day|week|month|quarter|year)( no| number)?")
_EPOCH_SECONDS = 9.4e8, 4.1e9  # about the years 2000 and 2100
_COMPACT_DATES = 19900101, 20991231


class FeatureChoice(NamedTuple):
    taken: list[Field]
    passed_over: dict[str, str]  # with the reason


def choose_features(
    sample: Columns,
    settings: InputSettings,
    roles: Collection[str],
    named: Collection[str] = (),
    numbers_only: bool = False,
) -> FeatureChoice:
    """Numbers, arrays and categories of few values, and any field whose kind is declared.

    Other settings speak of the fields in `named` as numbers. With `numbers_only` there are no
    categories, and a code or a week's number is a number like any other.
    """
    choice, declared = FeatureChoice([], {}), {field.name: field for field in settings.declared}
    is_unnamed = [bool(re.fullmatch(r"column_\d+", name)) for name in sample.fields]
    envelope = outside_the_row(sample.fields)
    parents = {name.rpartition(".")[0] for name in sample.fields}
    for place, name in enumerate(sample.fields):
        if name in roles:
            continue
        own = FieldSample(sample, place)
        if name in declared:
            found = "is free text" if declared[name].kind == "text" else declared[name]
        elif name in settings.absent_as_zero or (name in named and own.is_number):
            found = own.as_feature()
        elif (not own.count and is_unnamed[place]) or (name in parents and own.holds_json):
            continue
        elif name in envelope:
            found = "belongs to Debezium's envelope, and not to the row"
        elif place == 0 and is_unnamed[0] and not all(is_unnamed) and _names_rows(own):
            found = "looks like an id"
        else:
            found = _judge(own, numbers_only)
        if isinstance(found, Field):
            choice.taken.append(found)
        else:
            choice.passed_over[name] = found
    return choice


def _judge(own: FieldSample, numbers_only: bool) -> Field | str:
    """The field as a feature, or the reason why it is none."""
    if not own.count:
        return f"has no value in the first {own.records:,} records"
    if own.count < _PRESENT_SHARE * own.records:
        return "is nearly always missing"
    name = " ".join(re.findall(r"[A-Z]+(?![a-z])\d*|[A-Za-z][a-z]*\d*", own.name)).lower()
    if own.is_date:
        return "looks like a time"
    if own.others <= min(max(_STRAY_SHARE * own.count, _STRAY_RECORDS), len(own.numbers)):
        return _judge_numbers(own, name, numbers_only)
    field = own.as_feature()
    if field.kind == "array":
        if (own.lengths != field.length).sum() > _STRAY_SHARE * len(own.lengths):
            return "is a list whose length varies"
        if field.length > MAX_FEATURES:
            return f"has {field.length:,} items, and the limit is {MAX_FEATURES:,}"
        return field
    if own.is_nested or own.text.is_empty():
        return "is neither a number, text nor an array of numbers"
    if (
        _CALENDAR_NAME.fullmatch(name)
        or np.isfinite(parse_times(own.text[:_ENOUGH], "s", True)).any()
    ):
        return "looks like a time"
    if field.kind != "category":
        return f"has text such as {reprlib.repr(own.text[0])}{own.advice}"
    found = _judge_text(own, name)
    return "is a category" if numbers_only and isinstance(found, Field) else found


def _judge_text(own: FieldSample, name: str) -> Field | str:
    values = own.categories.n_unique()
    if own.is_free_text:
        return "is free text, which --describe can report"
    if _ID_NAME.fullmatch(name) or values == len(own.categories) > 1:
        return "looks like an id"
    if values == 1:
        return f"has one value in the first {own.records:,} records"
    if values > min(_FEW_VALUES, len(own.categories) / 2):
        return f"has {values:,} values in the first {own.records:,} records"
    return Field(own.name, "category")


def _judge_numbers(own: FieldSample, name: str, numbers_only: bool) -> Field | str:
    numbers = own.numbers
    if not len(numbers):
        return "has no finite number"
    whole, steps = bool((numbers == np.round(numbers)).all()), np.diff(numbers)
    low, high = np.quantile(numbers, [0.05, 0.95])
    in_epoch = any(
        _EPOCH_SECONDS[0] * unit < low and high < _EPOCH_SECONDS[1] * unit
        for unit in (1, 1e3, 1e6, 1e9)
    )
    if whole and _ID_NAME.fullmatch(name):
        return "looks like an id"
    is_sorted = (steps >= 0).all() or (steps <= 0).all()
    is_calendar = is_sorted and (name == "time" if numbers_only else _CALENDAR_NAME.fullmatch(name))
    if in_epoch or is_calendar or name.rpartition(" ")[2] in _TIME_WORDS:
        return "looks like a time"
    if not whole or len(numbers) < _ENOUGH:
        return own.as_feature()
    if _COMPACT_DATES[0] <= low and high <= _COMPACT_DATES[1] and (numbers % 10_000 <= 1231).all():
        return "looks like a time"
    values = len(np.unique(numbers))
    if values == len(numbers) and (is_sorted or np.ptp(numbers) < values):
        return "looks like an id"
    if _CODE_NAME.fullmatch(name) and not own.is_flag and not numbers_only:
        return _judge_text(own, name)
    return own.as_feature()


def _names_rows(own: FieldSample) -> bool:
    """As the first column does, which R and pandas write with no name."""
    return own.categories.n_unique() == own.records and not (own.numbers % 1).any()


def likely_missing_codes(sample: Columns, names: Sequence[str]) -> collections.Counter[float]:
    """Round values, such as -200 or 9999, that recur far outside all others in so many fields."""
    codes: collections.Counter[float] = collections.Counter()
    for field in np.flatnonzero(np.isin(list(sample.fields), list(names))).tolist():
        numbers = sample.numbers(field)
        values, counts = np.unique(numbers[np.isfinite(numbers)], return_counts=True)
        if len(values) < _ENOUGH:
            continue
        if counts[0] > 1 and values[0] <= -9 and values[0] % 1 == 0 and values[1] >= 0:
            codes[float(values[0])] += 1
            continue
        for end, inner in ((0, 1), (-1, -2)):
            nines = re.fullmatch(r"-?99+", f"{values[end]:g}")
            if nines and counts[end] > 1 and abs(values[end]) > 3 * abs(values[inner]):
                codes[float(values[end])] += 1
    return codes
