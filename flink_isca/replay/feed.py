"""One reading of the input for every variant, with each event's outcome."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from flink_isca.decode.columns import Columns
from flink_isca.decode.events import VALUES, WEIGHT, Events
from flink_isca.decode.origin import Decoded, Origin
from flink_isca.decode.variants import Variants
from flink_isca.errors import SettingsError
from flink_isca.inputs import Tally
from flink_isca.model.event_model import columns_of
from flink_isca.model.view import Clusters
from flink_isca.replay.common_scale import CommonScale
from flink_isca.settings import Settings

_OUTCOME = -1  # the last column


class Feed:
    def __init__(self, variants: Sequence[Settings], outcome: str | None) -> None:
        """The live variant comes first."""
        self.variants, self.outcome, self.tally = variants, outcome, Tally()
        self._reading = Variants(variants, [outcome] if outcome else [])
        self.fields = self._reading.fields
        self._weights = np.array([span.start + WEIGHT for span in self._reading.spans])
        features = [variant.input.features for variant in variants]
        fields = [set(variant.input.clustered) for variant in variants]
        self.shared_fields = [
            f for f in variants[0].input.clustered if all(f in own for own in fields)
        ]
        self._widths = [sum(field.length for field in own) for own in fields]
        if not self.shared_fields:
            raise SettingsError("The variants have no feature in common, so no error compares.")
        self.scale = CommonScale(variants, self.shared_fields)  # each key measures a copy
        if any(outcome in own for own in features):
            raise SettingsError(
                f"The outcome {outcome!r} is also a feature, so clusters would separate it by "
                "design. Take it out of the features."
            )

    def decode(self, columns: Columns, origin: Origin) -> Decoded:
        """The records that any variant accepts. Where a variant rejects one, its weight is NaN."""
        decoded = self._reading.decode(columns, origin)
        self.tally.add(decoded)
        if not self.outcome:
            return decoded
        outcomes = columns.numbers(columns.fields.index(self.outcome))[decoded.rows]
        table = np.column_stack([decoded.events.table, outcomes])
        return decoded._replace(events=replace(decoded.events, table=table))

    def segment_counts(self, variant: int) -> tuple[int | None, int | None]:
        """Those that the live settings and this variant's ask for, if any."""
        live, own = (self.variants[at].insight.segments for at in (0, variant))
        return None if live == "auto" else live, None if own == "auto" else own

    def events_of(self, variant: int, events: Events) -> Events:
        return self._reading.events_of(variant, events)

    def accepted_by_all(self, events: Events) -> np.ndarray:
        """Rows of the wide table. Only these are scored, so that no variant gains by rejecting."""
        rejected = np.isnan(self.weights_of(events.table)).any(axis=1)
        return events.table[~rejected] if rejected.any() else events.table

    def values_of(self, variant: int, rows: np.ndarray) -> np.ndarray:
        """The features, with a code for each category."""
        return rows[:, self._reading.spans[variant]][:, VALUES][:, : self._widths[variant]]

    def columns_of(self, variant: int, rows: np.ndarray, clusters: Clusters) -> np.ndarray:
        """The features, in the columns that this variant's clusters have."""
        return columns_of(self.values_of(variant, rows), clusters.fields)

    def weights_of(self, rows: np.ndarray) -> np.ndarray:
        """A column for each variant."""
        return rows[:, self._weights]

    def outcomes_of(self, rows: np.ndarray) -> np.ndarray:
        return rows[:, _OUTCOME]
