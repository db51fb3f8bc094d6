"""Settle the kinds of the fields that no setting declares, from the first records."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from msgspec.structs import asdict

from flink_isca.decode.columns import NESTED, Columns
from flink_isca.decode.envelopes import decimal_advice
from flink_isca.decode.numbers import FLAGS, looks_like_value
from flink_isca.decode.settings import KIND_SETTINGS, InputSettings
from flink_isca.errors import SettingsError
from flink_isca.fields import Field

_NEARLY_ALL = 0.9
_EXAMPLES = 200
_WORDS_IN_TEXT = 3


class FieldSample:
    """What one field holds in the first records."""

    def __init__(self, sample: Columns, place: int) -> None:
        self._sample, self._place = sample, place
        self.name, self.records = sample.fields[place], len(sample)
        self.is_date = sample.is_date(place)
        self.present = sample.has_value(place)
        self.count = int(self.present.sum())
        numbers = sample.numbers(place)
        self.numbers = numbers[np.isfinite(numbers)]
        self._is_other = self.present & np.isnan(numbers)
        self.others = int(self._is_other.sum())  # the values that are no number

    @cached_property
    def text(self) -> pl.Series:
        """The values that are text and no number."""
        return self._sample.text(self._place).filter(self._is_other).drop_nulls()

    @cached_property
    def categories(self) -> pl.Series:
        return self._sample.categories(self._place).drop_nulls()

    @cached_property
    def lengths(self) -> pl.Series:
        """Of the values that are arrays of numbers."""
        lists = self._sample.lists(self._place)
        lengths = lists.list.len()
        return lengths.filter((lengths > 0) & (lists.list.drop_nulls().list.len() == lengths))

    @property
    def is_nested(self) -> bool:
        return 2 * np.count_nonzero(self._sample.kinds[:, self._place] == NESTED) > self.count

    @property
    def is_number(self) -> bool:
        return 2 * self.others <= self.count

    @property
    def is_flag(self) -> bool:
        if not len(self.numbers) or not np.isin(self.numbers, (0, 1)).all():
            return False
        words = self._sample.text(self._place).str.strip_chars().str.to_lowercase()
        return words.is_in(list(FLAGS)).sum() >= _NEARLY_ALL * len(self.numbers)

    @property
    def is_nearly_a_number(self) -> bool:
        """As an amount with a unit is, a date, or a decimal that lacks its scale."""
        examples = self.text.head(_EXAMPLES)
        return 2 * sum(map(looks_like_value, examples)) > len(examples) or bool(self.advice)

    @cached_property
    def advice(self) -> str:
        """Where the text is Debezium's decimals. A word of four letters alone proves nothing."""
        examples = self.text.head(_EXAMPLES)
        advice = {decimal_advice(self.name, text) for text in examples}
        is_coded = len(advice) == 1 and examples.str.contains("[0-9+/=]|[a-z][A-Z]").any()
        return advice.pop() if is_coded else ""

    @property
    def holds_json(self) -> bool:
        return self.text.str.contains(r"^\s*\{").all()

    @property
    def is_free_text(self) -> bool:
        words = self.text.str.count_matches(r"\S+").to_numpy()
        is_long = len(words) > 0 and np.median(words) >= _WORDS_IN_TEXT
        return is_long and 2 * self.text.n_unique() > len(self.text)

    def as_feature(self) -> Field:
        """What cannot be used is a number, so that its records are rejected with their reason."""
        if self.is_number:
            return Field(self.name, "flag" if self.is_flag else "number")
        if len(self.lengths) and (self.is_nested or 2 * len(self.lengths) > self.others):
            return Field(self.name, "array", self.lengths.mode().sort()[-1])
        return Field(
            self.name, "number" if self.is_nested or self.is_nearly_a_number else "category"
        )

    def as_described(self) -> Field:
        if self.is_nested:
            raise SettingsError(
                f"input.describe: {self.name!r} is an object or array. Describe a number, a "
                "category or free text."
            )
        if self.is_number:
            return self.as_feature()
        return Field(self.name, "text" if self.is_free_text else "category")


def settle_kinds(settings: InputSettings, sample: Columns, known: Sequence[Field]) -> InputSettings:
    """The kinds in `known` win over the sample."""
    declared = {field.name for field in (*settings.declared, *known)}
    features, described = set(settings.features) - declared, set(settings.describe) - declared
    found = [
        FieldSample(sample, place).as_feature()
        if name in features
        else FieldSample(sample, place).as_described()
        for place, name in enumerate(sample.fields)
        if name in features or name in described
    ]
    return with_kinds(settings, [*known, *found])


def with_kinds(settings: InputSettings, fields: Iterable[Field]) -> InputSettings:
    """Declare the kinds of these fields, where the settings use them and say no other.

    A number needs no declaring.
    """
    undeclared = {*settings.features, *settings.describe} - {own.name for own in settings.declared}
    changes: dict[str, Any] = {}
    for field in fields:
        if field.name not in undeclared or (
            field.kind == "text" and field.name in settings.features
        ):
            continue
        undeclared.remove(field.name)
        if field.kind == "number":
            continue
        is_array = field.kind == "array"
        setting = "arrays" if is_array else KIND_SETTINGS[field.kind]
        entry = f"{field.name}:{field.length}" if is_array else field.name
        changes[setting] = (*changes.get(setting, getattr(settings, setting)), entry)
    return changed(settings, **changes)


def changed(settings: InputSettings, **changes: Any) -> InputSettings:
    """Checked as if the user had set them."""
    try:
        return InputSettings(**asdict(settings) | changes)
    except ValueError as error:
        raise SettingsError(f"input: {error}.") from None
