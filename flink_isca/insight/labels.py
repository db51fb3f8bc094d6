"""A short phrase for a centre, from the features that set it apart."""

import functools
from collections.abc import Sequence

import msgspec
import numpy as np

from flink_isca.compiled import jit
from flink_isca.compiled.layout import Array
from flink_isca.insight.spheres import Spheres

NOTABLE = 0.5  # deviations from the other events
_WORDS = ("typical", "high", "low")
_TYPICAL, _HIGH, _LOW = range(3)


def deviations(spheres: Spheres) -> Array:
    """Each feature's deviation over all events, among `points`. Spheres count as round."""
    return _deviations(spheres.points, spheres.weights, spheres.scatters)


@jit
def _deviations(points: Array, weights: Array, scatters: Array) -> Array:
    variances = np.zeros(points.shape[1])
    for row in range(len(points)):
        within = scatters[row] / len(variances)
        for feature in range(len(variances)):
            variances[feature] += weights[row] * (points[row, feature] ** 2 + within)
    return np.sqrt(variances)


def labels(spheres: Spheres, spread: Array, features: Sequence[str], most: int) -> list[str]:
    """Such as "high dwell (129), low cart_rate (0.05)", naming at most so many features."""
    found, values = _traits(
        spheres.points, spheres.centers, spheres.weights, spread, spheres.inverse_scale, most
    )
    first, further = _openings(tuple(features))
    # The JSON encoder writes numbers ten times as fast as `format` does. NaN becomes "null".
    numbers = msgspec.json.encode(values.tolist())[1:-1].decode() + ","
    figures = numbers.replace(".0,", ",").replace(",", "),").replace("null)", "").split(",")
    columns = []
    for rank in range(most):
        columns += [(further if rank else first)[found[rank::most]].tolist(), figures[rank::most]]
    return list(map("".join, zip(*columns, strict=False)))


def traits(spheres: Spheres, spread: Array, most: int) -> list[list[tuple[int, str]]]:
    """The features that each label names, with their words."""
    found, _ = _traits(
        spheres.points, spheres.centers, spheres.weights, spread, spheres.inverse_scale, most
    )
    return [
        [(trait // len(_WORDS), _WORDS[trait % len(_WORDS)]) for trait in row if trait >= 0]
        for row in found.reshape(-1, most).tolist()
    ]


@functools.lru_cache(maxsize=16)
def _openings(features: tuple[str, ...]) -> tuple[Array, Array]:
    """How each trait begins, as a label's first and as a further one. The last is no trait."""
    first = [f"{word} {feature} (" for feature in features for word in _WORDS]
    return np.array(first, object), np.array([*(f", {text}" for text in first), ""], object)


@jit
def _traits(
    points: Array, centers: Array, weights: Array, spread: Array, inverse_scale: Array, most: int
) -> tuple[Array, Array]:
    """For each sphere `most` places in `_openings`, and their values, or -1 and NaN.

    The first is its most telling feature, and any others are notable.
    """
    found, values = np.full(most * len(points), -1), np.full(most * len(points), np.nan)
    strengths = np.zeros(points.shape[1])
    for row in range(len(points)):
        # A sphere that holds most events lies near the mean, however far it is from the rest.
        rest = max(1 - weights[row], 0.05)
        for feature in range(len(strengths)):
            strengths[feature] = abs(points[row, feature]) / (rest * spread[feature] + 1e-300)
        for place in range(most * row, most * row + most):
            best = 0
            for feature in range(len(strengths)):
                if strengths[feature] > strengths[best]:
                    best = feature
            is_notable = strengths[best] >= NOTABLE
            if place > most * row and not is_notable:
                break
            word = (_HIGH if points[row, best] > 0 else _LOW) if is_notable else _TYPICAL
            found[place] = len(_WORDS) * best + word
            values[place] = _rounded(centers[row, best], spread[best] / inverse_scale[best])
            strengths[best] = -1.0
    return found, values


@jit
def _rounded(value: float, deviation: float) -> float:
    """Three digits, or more where a large value varies little, or fewer where it is all but 0."""
    size = min(max(abs(value), deviation / 10), 10 * deviation) or abs(value) or 1.0
    places = 2 - np.floor(np.log10(max(size, 1e-200)))
    factor = 10.0 ** abs(places)  # whole, and so exact
    rounded = np.rint(value * factor) / factor if places > 0 else np.rint(value / factor) * factor
    return rounded + 0.0 if np.isfinite(rounded) else value
