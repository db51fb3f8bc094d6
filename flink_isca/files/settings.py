"""The `[file]` settings."""

import codecs
from typing import Annotated, Literal

from msgspec import Meta

from flink_isca.declare import Section


class FileSettings(Section, frozen=True):
    """How a file of events is read. What is unset is worked out from the file, or asked for."""

    missing: Annotated[
        tuple[float | str, ...] | float | str,
        Meta(
            description="One or more codes that stand for a missing value, such as -200. `auto` "
            "takes one from -99 down that recurs far below all other values in several columns."
        ),
    ] = "auto"
    order: Annotated[
        Literal["auto", "as_written", "newest_first"],
        Meta(
            description="`auto` reads a file or folder backwards if its times run newest first. "
            "`as_written` never does, and `newest_first` always."
        ),
    ] = "auto"
    time_of_day: Annotated[
        str | None,
        Meta(description="The column with the time of day, where `input.time` has only the date."),
    ] = None
    day_first: Annotated[
        bool | None, Meta(description="As `input.day_first`, for files alone.")
    ] = None
    time_format: Annotated[
        str | None, Meta(description="As `input.time_format`, for files alone.")
    ] = None
    decimal: Annotated[
        Literal[".", ","] | None, Meta(description="The decimal mark in a table's numbers.")
    ] = None
    separator: Annotated[
        Annotated[str, Meta(pattern=r"^[\t !#-~]$")] | None,
        Meta(description="The character between the cells of a CSV file."),
    ] = None
    header_row: Annotated[
        Annotated[int, Meta(ge=0, le=100)] | None,
        Meta(
            description="The row with the column names, counting from 1. With 0 there is none, "
            "and the columns are `column_1`, `column_2` and so on."
        ),
    ] = None
    sheet: Annotated[str | int | None, Meta(description="The name of the sheet to read.")] = None
    encoding: Annotated[
        str, Meta(description='The encoding of a text file, such as "cp1252" or "utf-16".')
    ] = "utf-8"

    def __post_init__(self) -> None:
        try:
            "".encode(codecs.lookup(self.encoding).name)
        except LookupError:
            raise ValueError(f"There is no text encoding {self.encoding!r}") from None

    @property
    def missing_codes(self) -> tuple[float | str, ...]:
        if self.missing == "auto":
            return ()
        return self.missing if isinstance(self.missing, tuple) else (self.missing,)
