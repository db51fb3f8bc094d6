"""The kinds of field that an event has, and the columns in which a summary shows each."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Literal

import msgspec

# A flag is a Boolean, which counts as the number 0 or 1. Text is free text, for describing only.
Kind = Literal["number", "flag", "category", "array", "text"]


class Field(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str
    kind: Kind
    length: int = 1  # the items of an array

    @property
    def holds_words(self) -> bool:
        return self.kind in ("category", "text")

    @property
    def names(self) -> list[str]:
        """Those of its columns among a batch of events."""
        if self.kind == "array":
            return [f"{self.name}.{item}" for item in range(self.length)]
        return [self.name]

    def read(self, values: Iterator[float], texts: Mapping[float, str]) -> object:
        """Take this field from an event's next columns."""
        if self.kind == "array":
            return list(itertools.islice(values, self.length))
        return texts.get(next(values)) if self.holds_words else next(values)


class ClusteredField(Field, frozen=True, kw_only=True):
    """A field that shapes the clusters, and its places in a summary's `features` and centres.

    An array's items begin at `column`. A category has a column for each of its `values`, in which a
    centre holds that value's share of the events. Its `column` takes all other values.
    """

    column: int
    values: dict[str, int] = {}
    item_bytes: int = 0  # 1 or 2 if a long array is rounded to so many bytes an item
    family: str = ""  # In a profile: its columns are numbers, of which a label names only one.

    @property
    def span(self) -> slice:
        return slice(self.column, self.column + self.length)

    @property
    def columns(self) -> list[int]:
        return [*range(self.column, self.column + self.length), *self.values.values()]


class Description(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False):
    """What a segment's events had in a field that shapes no cluster. `text` says it in words."""

    text: str
    # A number, beside its mean over all events:
    mean: float | None = None
    average: float | None = None
    # A category's commonest and most striking values with their shares, beside those of all events:
    values: dict[str, float] = {}
    averages: dict[str, float] = {}
    # Free text:
    words: list[str] = []
    examples: list[str] = []
