"""From a batch of raw records, in whatever format, to their columns."""

from collections.abc import Sequence
from typing import Any

from flink_isca.decode.columns import Columns
from flink_isca.decode.json_columns import JsonColumns
from flink_isca.decode.origin import Origin
from flink_isca.decode.settings import InputSettings


class RecordReader:
    """Make it where the settings' files are. It can then be pickled, and holds no secret."""

    def __init__(self, settings: InputSettings) -> None:
        self._settings = settings

    def read(self, records: Any, origin: Origin, fields: Sequence[str]) -> tuple[Columns, Origin]:
        """`records` is a sequence or an Arrow column of bytes, with None where one has no value.

        The columns have a row for each event, and the origin that comes back goes with those rows.
        """
        return JsonColumns.of(records, fields), origin
