"""A file's columns as the decoder gets them."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import polars as pl

from flink_isca.decode.columns import ABSENT, NUMBER, TEXT, Columns
from flink_isca.files.settings import FileSettings


class FileColumns(Columns):
    """A source's columns under the user's names, with what the `[file]` settings say of them."""

    def __init__(self, columns: Columns, fields: Sequence[str], settings: FileSettings) -> None:
        self._columns, self.fields, self.unreadable = columns, fields, columns.unreadable
        self.kinds, self.plain_numbers = columns.kinds, columns.plain_numbers
        self._time: int | None = None
        self._clock: int | None = None
        self._coded: list[np.ndarray] = []  # for each field, where it has a code for missing
        if codes := settings.missing_codes:
            words = pl.Series([str(code) for code in codes])
            for field in range(len(fields)):
                missing = np.isin(columns.numbers(field), words.cast(float, strict=False))
                if (self.kinds[:, field] == TEXT).any():
                    missing |= (
                        columns.text(field).is_in(words.to_list()).fill_null(False).to_numpy()
                    )
                self.kinds[missing, field], self.plain_numbers[missing, field] = ABSENT, np.nan
                self._coded.append(missing)

    def set_times(self, seconds: np.ndarray, field: int, clock: int | None) -> None:
        self._time, self._clock = field, clock
        self.plain_numbers[:, field] = seconds
        self.kinds[~np.isnan(seconds), field] = NUMBER

    def text(self, field: int) -> pl.Series:
        text = self._columns.text(field)
        if field == self._time and self._clock is not None:
            return text + " " + self._columns.text(self._clock).fill_null("(no time of day)")
        return text

    def lists(self, field: int) -> pl.Series:
        return self._columns.lists(field)

    def categories(self, field: int) -> pl.Series:
        values = self._columns.categories(field)
        return values.set(pl.Series(self._coded[field]), None) if self._coded else values

    @cached_property
    def _has_text(self) -> np.ndarray:
        return self._columns._has_text

    def record(self, row: int) -> bytes:
        return self._columns.record(row)

    def is_date(self, field: int) -> bool:
        return field == self._time or self._columns.is_date(field)
