"""The model as a library, in scikit-learn's manner."""

import functools
import sys
import threading
from collections.abc import Callable
from typing import Any, Self, TypeVar, cast

import numpy as np

from flink_isca.compiled.layout import Array
from flink_isca.declare import plain, validate
from flink_isca.errors import InputError, NotFittedError
from flink_isca.fields import Field
from flink_isca.insight.annotation import annotate_alone
from flink_isca.insight.settings import InsightSettings
from flink_isca.model import inputs
from flink_isca.model.causes import Cause
from flink_isca.model.event_model import EventModel
from flink_isca.model.settings import ModelSettings, with_preset
from flink_isca.model.summary import Summary
from flink_isca.model.tables import EventTable, read_table, unnamed

# Kernels let go of the interpreter and check no bounds, so two threads must not meet in a model.
# One lock serves all models, since a merge touches two.
_LOCK = threading.RLock()

F = TypeVar("F", bound=Callable[..., Any])


def _exclusive(method: F) -> F:
    @functools.wraps(method)
    def locked(*arguments: Any, **keywords: Any) -> Any:
        with _LOCK:
            return method(*arguments, **keywords)

    return cast(F, locked)


class ISCA:
    """Incremental spherical clustering: a bounded summary of an endless stream, in one pass.

    It takes any `[model]` setting as a keyword. Reading it never changes it.

    >>> model = ISCA(max_radius=1, scale="none").partial_fit([[0, 0], [0, 1], [9, 9]])
    >>> model.cluster_centers_.tolist()
    [[0.0, 0.5], [9.0, 9.0]]
    >>> model.predict([[8, 8]]).tolist()
    [1]
    """

    def __init__(self, **settings: Any) -> None:
        self._given = settings
        self._checked: ModelSettings | None = None
        self._model: EventModel | None = None

    @property
    def _settings(self) -> ModelSettings:
        """As scikit-learn has it, settings are checked when they are first used."""
        if self._checked is None:
            self._checked = validate(ModelSettings, with_preset(_builtin(self._given)))
        return self._checked

    @_exclusive
    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        *,
        timestamps: Any = None,
        sample_weight: Any = None,
        ids: Any = None,
    ) -> Self:
        """Learn the rows of an array, a sparse matrix or a data frame, in order.

        NaN marks a missing value. A frame's text is a category, and its lists are arrays.
        `timestamps` are seconds or datetimes, and `ids` name the rows, for exemplars. `y` is
        ignored. If anything is wrong with the input, none of it is learned.
        """
        model = self._model
        if model is not None and model.settings != self._settings:
            model = EventModel.from_bytes(model.to_bytes(), self._settings, keep_scale=False)
        table = read_table(X, model.input_fields if model else None)
        members = vars(self)  # which spares each call `__setattr__`
        members["_model"] = self._learned(model, table, timestamps, sample_weight, ids)
        members.pop("labels_", None)
        return self

    @_exclusive
    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        timestamps: Any = None,
        sample_weight: Any = None,
        ids: Any = None,
    ) -> Self:
        """Forget everything, then `partial_fit`, and keep each row's cluster in `labels_`."""
        table = read_table(X)
        if not len(table):
            raise InputError("Expected at least one row to fit, got none")
        if sample_weight is not None and not inputs.as_weights(sample_weight, len(table)).any():
            raise InputError("Expected some sample_weight above zero, got all zero")
        self._model = self._learned(None, table, timestamps, sample_weight, ids)
        self.labels_ = _nearest(self._model, table)[0]
        return self

    def _learned(
        self, model: EventModel | None, table: EventTable, times: Any, weights: Any, ids: Any
    ) -> EventModel:
        model = model or EventModel(self._settings, table.fields)
        times = None if times is None else inputs.as_times(times, len(table))
        weights = None if weights is None else inputs.as_weights(weights, len(table))
        ids = None if ids is None else inputs.as_ids(ids, len(table))
        if isinstance(table.values, np.ndarray):
            model.learn(table.values, times, weights, ids, None, table.texts)
            return model
        for rows, values in table.blocks():
            given: Any = [None if each is None else each[rows] for each in (times, weights, ids)]
            model.learn(values, given[0], given[1], given[2], texts=table.texts)
        return model

    def fit_predict(self, X: Any, y: Any = None, **given: Any) -> Array:
        return self.fit(X, **given).labels_

    def predict(self, X: Any) -> Array:
        """The id of each row's nearest published cluster, or -1 for a row with no values."""
        return self.nearest(X)[0]

    @_exclusive
    def nearest(self, X: Any) -> tuple[Array, Array]:
        """The ids that `predict` gives, and the distances to those clusters."""
        model = self._fitted
        ids, distances = _nearest(model, read_table(X, model.input_fields))
        if (ids < 0).all() and not len(model.published.ids):
            raise _not_fitted(
                f"None of the {model.events} events is in a published cluster. Learn more, or "
                "lower `min_cluster_size`."
            )
        return ids, distances

    @_exclusive
    def anomaly_score(self, X: Any) -> Array:
        """How unusual each row is. About one usual event in 10 ** s scores s or more.

        It learns nothing. A row with no values gets NaN.
        """
        model = self._fitted
        blocks = read_table(X, model.input_fields).blocks()
        return np.concatenate([model.anomaly_scores(values) for _, values in blocks])

    @_exclusive
    def anomaly_causes(self, X: Any) -> list[list[Cause]]:
        """For each row, the fields that add most to its `anomaly_score`, the strongest first."""
        model = self._fitted
        table = read_table(X, model.input_fields)
        return [own for _, rows in table.blocks() for own in model.explain(rows, table.texts)]

    def score(self, X: Any, y: Any = None) -> float:
        """Minus the mean squared distance to the nearest cluster, so that higher is better."""
        return -float(np.nanmean(self.nearest(X)[1] ** 2))

    @_exclusive
    def summary(self, previous: Summary | None = None, **insight: Any) -> Summary:
        """The clusters and their segments, and what changed since `clear_changes`.

        It takes any `[insight]` setting as a keyword. Segments keep their ids from `previous`.
        """
        settings = validate(InsightSettings, _builtin(insight))
        if self._model is None:
            return Summary(events=0, features=[], scale=[], rmse=0.0, clusters=[])
        return annotate_alone(self._model.summary(), settings, self._model.freshness, previous)

    @_exclusive
    def clear_changes(self) -> Self:
        """Start the next summary's `changes` from here."""
        if self._model is not None:
            self._model.clear_changes()
        return self

    @_exclusive
    def merge(self, other: "ISCA") -> Self:
        """Add, in place, what another model has learned from other events."""
        if not isinstance(other, ISCA):
            raise InputError(f"Expected an ISCA to merge, got {type(other).__name__}")
        if other._model is not None:
            model = self._model or EventModel(self._settings, other._model.input_fields)
            model.merge(other._model)
            self._model = model
        return self

    @property
    @_exclusive
    def cluster_centers_(self) -> Array:
        """The published centres in input units, a row for each of `cluster_ids_`."""
        return self._fitted.published.centers.copy()

    @property
    @_exclusive
    def cluster_ids_(self) -> Array:
        return self._fitted.published.ids.copy()

    @property
    @_exclusive
    def cluster_weights_(self) -> Array:
        return self._fitted.published.weights.copy()

    @property
    def n_features_in_(self) -> int:
        return len(self._fitted.input_fields)

    @property
    def feature_names_in_(self) -> Array:
        if (fields := self._fitted.input_fields) == unnamed(len(fields)):
            raise AttributeError("This model was fitted without feature names")
        return np.array([field.name for field in fields], object)

    @property
    def _fitted(self) -> EventModel:
        if self._model is None:
            raise _not_fitted("This model has no events yet. Call `fit` or `partial_fit` first.")
        return self._model

    @_exclusive
    def to_bytes(self) -> bytes:
        """The model with its settings. It is versioned and checksummed, and holds no code."""
        return (self._model or EventModel(self._settings, _NO_FEATURES)).to_bytes()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        model, defaults = EventModel.from_bytes(data), plain(ModelSettings())
        given = plain(model.settings)
        defaults |= with_preset({"preset": given["preset"]}) | {"preset": None}
        restored = cls(**{name: value for name, value in given.items() if value != defaults[name]})
        restored._model = None if model.input_fields == _NO_FEATURES else model
        return restored

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Every setting: as it was given, or else as its default."""
        preset = with_preset({"preset": self._given.get("preset")})
        return plain(ModelSettings()) | preset | self._given

    def set_params(self, **changes: Any) -> Self:
        """Change settings. They apply from the next `partial_fit`, which keeps what was learned."""
        self._given, self._checked = self._given | changes, None
        return self

    def __getattr__(self, name: str) -> Any:
        if name in ModelSettings.__struct_fields__:
            return self.get_params()[name]
        return object.__getattribute__(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ModelSettings.__struct_fields__:
            self.set_params(**{name: value})
        else:
            object.__setattr__(self, name, value)

    def __repr__(self) -> str:
        return f"ISCA({', '.join(f'{name}={value!r}' for name, value in self._given.items())})"

    def __sklearn_clone__(self) -> Self:
        return type(self)(**self._given)

    def __sklearn_is_fitted__(self) -> bool:
        return self._model is not None

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags

        return Tags(
            "clusterer",
            TargetTags(required=False),
            input_tags=InputTags(allow_nan=True, sparse=True),
        )


_NO_FEATURES = (Field("", "number"),)


def _nearest(model: EventModel, table: EventTable) -> tuple[Array, Array]:
    ids, distances = zip(*(model.nearest(values) for _, values in table.blocks()), strict=True)
    return np.concatenate(ids), np.concatenate(distances)


def _not_fitted(message: str) -> NotFittedError:
    """A program that has loaded scikit-learn may catch that library's error of this name."""
    if theirs := sys.modules.get("sklearn.exceptions"):
        return type("NotFittedError", (NotFittedError, theirs.NotFittedError), {})(message)
    return NotFittedError(message)


def _builtin(value: Any) -> Any:
    """NumPy's numbers and arrays as Python's own, however deep they lie."""
    if isinstance(value, dict):
        return {name: _builtin(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_builtin(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value
