"""The model without input checks, for callers that have made them already."""

from collections.abc import Sequence
from typing import Any, Self

import msgspec
import numpy as np

from flink_isca.compiled.layout import Array, frozen
from flink_isca.limits import LARGEST_VALUE, LONGEST_ID
from flink_isca.model import codec, columns, combining
from flink_isca.model.kernels import learning
from flink_isca.model.kernels.reading import expire_all
from flink_isca.model.kernels.scoring import score_rows
from flink_isca.model.kernels.state import PENDING
from flink_isca.model.reading import Reading, halvings_of, scale_of, summarise
from flink_isca.model.settings import ModelSettings
from flink_isca.model.spec import Spec, spec_for
from flink_isca.model.summary import Summary
from flink_isca.model.view import Clusters

# A model that outgrows its first room gets at least so much, since growing costs more than room.
SECOND_CAPACITY = 32

_NO_NUMBERS = frozen(np.empty(0))
_NO_IDS = frozen(np.empty((0, 0), np.uint8))
_NO_CLUSTERS, _NO_DISTANCES = np.empty(0, np.int64), np.empty(0)


class Model:
    """One key's clusters. The same events in the same order give the same bytes."""

    __slots__ = ("_reading", "_spec", "_state", "vocabulary")

    def __init__(
        self, settings: ModelSettings, features: Sequence[str], groups: Sequence[int] | None = None
    ) -> None:
        """`groups` has -1 for a number. The columns of a category or an array share another one."""
        self._begin(spec_for(settings, features, groups))

    def _begin(self, spec: Spec) -> None:
        self._spec, self._state = spec, spec.new()
        self._reading: Reading | None = None  # the last reading, until the state changes
        self.vocabulary = b""  # how fields become columns: stored here, and never read

    def learn(
        self,
        values: Array,
        times: Array | None = None,
        weights: Array | None = None,
        ids: Array | None = None,
        assigned: tuple[Array, Array | None] | None = None,
        *,
        scores: Array | None = None,
    ) -> None:
        """Learn float64 rows in order. NaN is a missing value, and times are epoch seconds.

        `ids` are UTF-8 of dtype "S". `assigned` receives each row's cluster id (int64) and distance
        (float64), or -1 and NaN for a row that joined none, and `OUTLIER` for a diverted one.
        Distances cost time, so None may stand in their place. `scores` receives each row's score
        from before it was learned (float64), or NaN for a row that has none.
        """
        clusters, distances = assigned or (None, None)
        self._check_shapes(values, times, weights, ids, clusters, distances, scores)
        self._reading = None
        spec, state, count = self._spec, self._state, len(values)
        texts = _NO_IDS
        if ids is not None:
            texts = frozen(ids).view(np.uint8).reshape(count, ids.itemsize)
            if ids.itemsize > LONGEST_ID:
                texts = frozen(texts[:, :LONGEST_ID])
            if texts.shape[1] > state.id_width:
                state = self._state = codec.resized(
                    spec, state, state.capacity, id_width=texts.shape[1]
                )
        arrays: Any = (
            frozen(values),
            _NO_NUMBERS if times is None else frozen(times),
            _NO_NUMBERS if weights is None else frozen(weights),
            texts,
            _NO_CLUSTERS if clusters is None else clusters,
            _NO_DISTANCES if distances is None else distances,
            _NO_DISTANCES if scores is None else scores,
        )
        done = 0
        while (done := learning.learn(state.memory, done, *arrays)) < count:
            if done < 0:
                done, state = ~done, codec.resized(spec, state, state.capacity, has_gaps=True)
            elif state.held == state.held_rows:
                state = codec.resized(spec, state, state.capacity)
            else:
                # A long batch gets room for more than it needs yet, which saves growing again.
                ahead = 0 if state.radius else min(count - done, 32 * state.capacity)
                capacity = spec.capacity_for(max(2 * state.capacity, ahead, SECOND_CAPACITY))
                state = codec.resized(spec, state, capacity)
            self._state = state

    def _check_shapes(self, values: Array, *others: Array | None) -> None:
        """Kernels check no bounds, so a caller's slip must stop here."""
        if values.ndim != 2 or values.shape[1] != len(self._spec.features):
            raise ValueError(f"Expected rows of {len(self.features)} values, got {values.shape}")
        for column in others:
            if column is not None and len(column) != len(values):
                raise ValueError(f"Expected {len(values)} entries, one a row, got {len(column)}")

    @property
    def settings(self) -> ModelSettings:
        return self._spec.settings

    @property
    def features(self) -> tuple[str, ...]:
        return self._spec.features

    @property
    def groups(self) -> tuple[int, ...]:
        return self._spec.groups

    @property
    def events(self) -> int:
        """Events accepted. Diverted outliers are not among them."""
        return self._state.events

    @property
    def clock(self) -> float:
        """The newest event time that is believed, or minus infinity. A wrong one goes back."""
        return self._state.clock if self._state.timed else -np.inf

    @property
    def stray_times(self) -> int:
        """Events whose time was not believed. A summary also counts those still in doubt."""
        return self._state.stray_times

    @property
    def halvings(self) -> float:
        """How often weights have halved so far. Between two readings they shrink by 2 ** -rise."""
        return halvings_of(self._state)

    @property
    def freshness(self) -> Array:
        """For each published cluster, from 1 just after an event down to 0 when it expires."""
        return self._read().freshness

    @property
    def newcomers(self) -> int:
        """How many distant new groups have taken hold."""
        return self._state.newcomers

    @property
    def merges(self) -> int:
        return self._state.merges

    @property
    def forced_merges(self) -> int:
        """Merges beyond `max_radius` that the budget has forced."""
        return self._state.forced_merges

    @property
    def scale(self) -> Array:
        return scale_of(self._state)

    @property
    def published(self) -> Clusters:
        """The clusters that a summary would show. They are shared until the next event."""
        return self._read().published

    def _read(self) -> Reading:
        if self._reading is None:
            self._reading = Reading(self._state.copy())
        return self._reading

    @property
    def living_ids(self) -> Array:
        """Those of all clusters, hidden ones too."""
        spheres = self._state.spheres[: self._state.slots]
        return spheres["id"][spheres["role"] > PENDING]

    def nearest(self, values: Array) -> tuple[Array, Array]:
        """Each row's nearest published cluster and its distance, or -1 and NaN if there is none."""
        self._check_shapes(values)
        shown = self._read().published
        places, distances = shown.nearest(values)
        return np.append(shown.ids, -1)[places], distances

    def anomaly_scores(self, values: Array) -> Array:
        """What each row would score if it came next, or NaN if it has no values."""
        self._check_shapes(values)
        state, scores = self._state, np.empty(len(values))
        if state.has_gaps or (np.abs(values) <= LARGEST_VALUE).all():
            state = state.copy()
        else:
            state = codec.resized(self._spec, state, state.capacity, has_gaps=True)
        score_rows(state.memory, frozen(values), scores)
        return scores

    def summary(self) -> Summary:
        return summarise(self._spec, self._state, self._read())

    def clear_changes(self) -> None:
        """Start the next summary's `changes` from here."""
        state = self._state
        state.logged = state.archived = state.changes_dropped = 0
        state.first_new_id = state.next_id

    def expire_all(self) -> None:
        """Let every sphere but the anchors expire. Without anchors the scale is forgotten too."""
        spec, state = self._spec, self._state
        self._reading = None
        if state.archived + state.slots > state.archive_rows < state.budget:
            state = self._state = codec.resized(spec, state, spec.full_capacity)
        expire_all(state.memory)
        if not state.slots:
            self._state = combining.emptied(spec, state)

    def merge(self, other: "Model") -> None:
        """Add what another model of the same features has learned. Its spheres get new ids."""
        self._reading = None
        self._state = combining.merged(self._spec, self._state, other._spec, other._state)

    def add_column(self, name: str, group: int) -> None:
        """Append a column in which all earlier events had 0."""
        self._spec, self._state = columns.with_column(self._spec, self._state, name, group)
        self._reading = None

    def reuse_column(self, column: int, into: int, name: str) -> None:
        """Add a category's column to another of its group, and start it anew under this name."""
        self._spec, self._state = columns.with_column_reused(
            self._spec, self._state, column, into, name
        )
        self._reading = None

    def to_bytes(self) -> bytes:
        return codec.encode(self._spec, self._state, self.vocabulary)

    @classmethod
    def from_bytes(
        cls,
        data: bytes | memoryview,
        settings: ModelSettings | None = None,
        keep_scale: bool = True,
    ) -> Self:
        """Restore a model, and if `settings` differ from its own, go on under those.

        With `keep_scale`, a scale of "auto" is taken for the default and not for a choice, so a
        model from before there was one stays with "std".
        """
        model = cls.__new__(cls)
        stored, model._state, model.vocabulary = codec.decode(data)
        model._spec, model._reading = stored, None
        keeps_std = keep_scale and model._state.keeps_std
        if keeps_std and settings is not None and settings.scale == "auto":
            settings = msgspec.structs.replace(settings, scale="std")
        if settings is not None and settings != stored.settings:
            model._spec = spec_for(settings, stored.features, stored.groups)
            model._state = combining.carried_over(model._spec, stored, model._state)
        return model

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_bytes, (self.to_bytes(),)


def warm_up() -> None:
    """Compile the kernels, or load them, so that no event has to wait for that."""
    model, rows = Model(ModelSettings(), ["feature"]), np.zeros((1, 2))
    model.add_column("value", 0)
    model.learn(rows)
    model.nearest(rows)
    Model.from_bytes(model.to_bytes(), ModelSettings(max_clusters=1)).expire_all()
