"""The model without input checks, for callers that have made them already."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from flink_isca.compiled.layout import Array
from flink_isca.compiled.vectors import VECTOR
from flink_isca.limits import LONGEST_ID
from flink_isca.model import codec, combining
from flink_isca.model.kernels import ageing, learning, reading
from flink_isca.model.kernels.state import PENDING
from flink_isca.model.settings import ModelSettings
from flink_isca.model.snapshot import Published, Snapshot, summarise
from flink_isca.model.spec import spec_for
from flink_isca.model.summary import Summary


def _frozen(array: Array) -> Array:
    """numba compiles apart for read-only arrays, so every input is made to look like one."""
    array = np.ascontiguousarray(array).view()
    array.setflags(write=False)
    return array


_NO_NUMBERS = _frozen(np.empty(0))
_NO_IDS = _frozen(np.empty((0, 0), np.uint8))
_NO_CLUSTERS, _NO_DISTANCES = np.empty(0, np.int64), np.empty(0)


class Model:
    """One key's clusters. The same events in the same order give the same bytes."""

    __slots__ = ("_snapshot", "_spec", "_state")

    def __init__(self, settings: ModelSettings, features: Sequence[str]) -> None:
        self._spec = spec_for(settings, features)
        self._state = self._spec.new()
        self._snapshot: Snapshot | None = None  # the last reading, until the state changes

    def learn(
        self,
        values: Array,
        times: Array | None = None,
        weights: Array | None = None,
        ids: Array | None = None,
        assigned: tuple[Array, Array | None] | None = None,
    ) -> None:
        """Learn float64 rows in order. NaN is a missing value, and times are epoch seconds.

        `ids` are UTF-8 of dtype "S". `assigned` receives each row's cluster id (int64) and distance
        (float64), or -1 and NaN for a row that joined none, and `OUTLIER` for a diverted one.
        Distances cost time, so None may stand in their place.
        """
        clusters, distances = assigned or (None, None)
        self._check_shapes(values, times, weights, ids, clusters, distances)
        self._snapshot = None
        spec, state, count = self._spec, self._state, len(values)
        texts = _NO_IDS
        if ids is not None:
            texts = _frozen(ids).view(np.uint8).reshape(count, ids.itemsize)
            if ids.itemsize > LONGEST_ID:
                texts = _frozen(texts[:, :LONGEST_ID])
            if texts.shape[1] > state.id_width:
                state = self._state = spec.resized(state, state.capacity, id_width=texts.shape[1])
        arrays: Any = (
            _frozen(values),
            _NO_NUMBERS if times is None else _frozen(times),
            _NO_NUMBERS if weights is None else _frozen(weights),
            texts,
            _NO_CLUSTERS if clusters is None else clusters,
            _NO_DISTANCES if distances is None else distances,
        )
        done = 0
        while (done := learning.learn(state.memory, done, *arrays)) < count:
            if done < 0:
                done, state = ~done, spec.resized(state, state.capacity, has_gaps=True)
            else:
                # A long batch gets room for more than it needs yet, which saves growing again.
                ahead = 0 if state.radius else min(count - done, 32 * state.capacity)
                capacity = spec.capacity_for(max(2 * state.capacity, ahead))
                state = spec.resized(state, capacity)
            self._state = state

    def _check_shapes(self, values: Array, *columns: Array | None) -> None:
        """Kernels check no bounds, so a caller's slip must stop here."""
        if values.ndim != 2 or values.shape[1] != len(self._spec.features):
            raise ValueError(f"Expected rows of {len(self.features)} values, got {values.shape}")
        for column in columns:
            if column is not None and len(column) != len(values):
                raise ValueError(f"Expected {len(values)} entries, one a row, got {len(column)}")

    @property
    def settings(self) -> ModelSettings:
        return self._spec.settings

    @property
    def features(self) -> tuple[str, ...]:
        return self._spec.features

    @property
    def events(self) -> int:
        """Events accepted. Diverted outliers are not among them."""
        return self._state.events

    @property
    def clock(self) -> float:
        """The newest event time, or minus infinity before there is one."""
        return self._state.clock if self._state.timed else -np.inf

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
        return self._state.scale[: len(self.features)].copy()

    @property
    def published(self) -> Published:
        return Published(*(array.copy() for array in self._read().published))

    def _read(self) -> Snapshot:
        if self._snapshot is None:
            self._snapshot = Snapshot(self._state.copy())
        return self._snapshot

    @property
    def known_ids(self) -> Array:
        """Those of the living spheres, and those that the next summary's `changes` will name."""
        state = self._state
        spheres, log = state.spheres[: state.slots], state.log[: state.logged]
        return np.concatenate([spheres["id"][spheres["role"] > PENDING], log["id"], log["other"]])

    def nearest(self, values: Array) -> tuple[Array, Array]:
        """Each row's nearest published cluster and its distance, or -1 and NaN if there is none."""
        self._check_shapes(values)
        ids, centers, _, _ = self._read().published
        columns = np.full((len(self.features), len(ids) + -len(ids) % VECTOR), np.nan)
        columns[:, : len(ids)] = centers.T
        places, distances = np.empty(len(values), np.int64), np.empty(len(values))
        reading.find_nearest(self._state.memory, _frozen(values), columns, places, distances)
        return np.append(ids, -1)[places], distances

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
        self._snapshot = None
        if state.archived + state.slots > state.archive_rows < state.budget:
            state = self._state = spec.resized(state, spec.full_capacity)
        ageing.expire_all(state.memory)
        if not state.slots:
            self._state = combining.emptied(spec, state)

    def merge(self, other: "Model") -> None:
        """Add what another model of the same features has learned. Its spheres get new ids."""
        self._snapshot = None
        self._state = combining.merged(self._spec, self._state, other._spec, other._state)

    def to_bytes(self) -> bytes:
        return codec.encode(self._spec, self._state)

    @classmethod
    def from_bytes(cls, data: bytes, settings: ModelSettings | None = None) -> Self:
        """Restore a model, and if `settings` differ from its own, go on under those."""
        model = cls.__new__(cls)
        stored, model._state = codec.decode(data)
        model._spec, model._snapshot = stored, None
        if settings is not None and settings != stored.settings:
            model._spec = spec_for(settings, stored.features)
            model._state = combining.carried_over(model._spec, stored, model._state)
        return model

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_bytes, (self.to_bytes(),)


def warm_up() -> None:
    """Compile the kernels, or load them, so that no event has to wait for that."""
    model, rows = Model(ModelSettings(), ["feature"]), np.zeros((1, 1))
    model.learn(rows)
    model.nearest(rows)
    Model.from_bytes(model.to_bytes(), ModelSettings(max_clusters=1)).expire_all()
