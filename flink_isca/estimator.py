"""The model as a library, in scikit-learn's manner."""

import functools
import threading
from collections.abc import Callable
from typing import Any, Self, TypeVar, cast

import numpy as np

from flink_isca.compiled.layout import Array
from flink_isca.declare import plain, validate
from flink_isca.errors import InputError, NotFittedError
from flink_isca.insight.annotation import annotate_alone
from flink_isca.insight.settings import InsightSettings
from flink_isca.model import inputs
from flink_isca.model.core import Model
from flink_isca.model.settings import ModelSettings, with_preset
from flink_isca.model.summary import Summary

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
        self._settings = _validated(settings)
        self._model: Model | None = None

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
        """Learn the rows of an array or a data frame, in order. NaN marks a missing value.

        `timestamps` are seconds or datetimes, and `ids` name the rows, for exemplars. `y` is
        ignored. If anything is wrong with the input, none of it is learned.
        """
        model = self._model
        if model is not None and model.settings != self._settings:
            model = Model.from_bytes(model.to_bytes(), self._settings)
        self._model = self._learned(model, X, timestamps, sample_weight, ids)
        return self

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        timestamps: Any = None,
        sample_weight: Any = None,
        ids: Any = None,
    ) -> Self:
        """Forget everything, and then `partial_fit`."""
        self._model = self._learned(None, X, timestamps, sample_weight, ids)
        return self

    def _learned(self, model: Model | None, X: Any, times: Any, weights: Any, ids: Any) -> Model:
        if model is None:
            rows = inputs.as_rows(X, None, by_name=False)
            model = Model(self._settings, inputs.column_names(X) or _unnamed(rows.shape[1]))
        else:
            rows = _rows_for(model, X)
        model.learn(
            rows,
            None if times is None else inputs.as_times(times, len(rows)),
            None if weights is None else inputs.as_weights(weights, len(rows)),
            None if ids is None else inputs.as_ids(ids, len(rows)),
        )
        return model

    def fit_predict(self, X: Any, y: Any = None, **given: Any) -> Array:
        return self.fit(X, **given).predict(X)

    def predict(self, X: Any) -> Array:
        """The id of each row's nearest published cluster, or -1 for a row with no values."""
        return self.nearest(X)[0]

    @_exclusive
    def nearest(self, X: Any) -> tuple[Array, Array]:
        """The ids that `predict` gives, and the distances to those clusters."""
        model = self._fitted
        ids, distances = model.nearest(_rows_for(model, X))
        if (ids < 0).all() and not len(model.published.ids):
            raise NotFittedError(
                f"None of the {model.events} events is in a published cluster. Learn more, or "
                "lower `min_cluster_size`."
            )
        return ids, distances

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
            model = self._model or Model(self._settings, other._model.features)
            model.merge(other._model)
            self._model = model
        return self

    @property
    @_exclusive
    def cluster_centers_(self) -> Array:
        """The published centres in input units, a row for each of `cluster_ids_`."""
        return self._fitted.published.centers

    @property
    @_exclusive
    def cluster_ids_(self) -> Array:
        return self._fitted.published.ids

    @property
    @_exclusive
    def cluster_weights_(self) -> Array:
        return self._fitted.published.weights

    @property
    def n_features_in_(self) -> int:
        return len(self._fitted.features)

    @property
    def feature_names_in_(self) -> Array:
        if not _is_named(self._fitted):
            raise AttributeError("This model was fitted without feature names")
        return np.array(self._fitted.features, object)

    @property
    def _fitted(self) -> Model:
        if self._model is None:
            raise NotFittedError("This model has no events yet. Call `fit` or `partial_fit` first.")
        return self._model

    @_exclusive
    def to_bytes(self) -> bytes:
        """The model with its settings. It is versioned and checksummed, and holds no code."""
        return (self._model or Model(self._settings, _NO_FEATURES)).to_bytes()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        model, defaults = Model.from_bytes(data), plain(ModelSettings())
        given = plain(model.settings)
        defaults |= with_preset({"preset": given["preset"]}) | {"preset": None}
        restored = cls(**{name: value for name, value in given.items() if value != defaults[name]})
        restored._model = None if model.features == _NO_FEATURES else model
        return restored

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Every setting: as it was given, or else as its default."""
        return plain(self._settings) | self._given

    def set_params(self, **changes: Any) -> Self:
        """Change settings. They apply from the next `partial_fit`, which keeps what was learned."""
        given = self._given | changes
        self._given, self._settings = given, _validated(given)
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

        return Tags("clusterer", TargetTags(required=False), input_tags=InputTags(allow_nan=True))


_NO_FEATURES = ("",)


def _validated(given: dict[str, Any]) -> ModelSettings:
    return validate(ModelSettings, with_preset(_builtin(given)))


def _builtin(value: Any) -> Any:
    """NumPy's numbers and arrays as Python's own, however deep they lie."""
    if isinstance(value, dict):
        return {name: _builtin(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_builtin(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


def _unnamed(count: int) -> tuple[str, ...]:
    return tuple(f"x{column}" for column in range(count))


def _is_named(model: Model) -> bool:
    return model.features != _unnamed(len(model.features))


def _rows_for(model: Model, X: Any) -> Array:
    return inputs.as_rows(X, model.features, by_name=hasattr(X, "columns") and _is_named(model))
