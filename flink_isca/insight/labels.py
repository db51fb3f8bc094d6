"""A short phrase for a centre, from the features that set it apart."""

import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from flink_isca.compiled import jit
from flink_isca.compiled.layout import Array
from flink_isca.compiled.steps import inlined, step
from flink_isca.decode.words import shortened
from flink_isca.model.view import Clusters

NOTABLE = 0.5  # deviations from the other events
MOST_TRAITS = 4  # in a name

# The kinds of column. A value is one of a category's, and an item one of an array's.
_NUMBER, _FLAG, _VALUE, _ITEM = range(4)
# What can be said of a column, and how the figure after it ends. A figure is in input units.
_WORDS = ("typical", "high", "low", "has", "no", "is", "is not")
_TYPICAL, _HIGH, _LOW, _HAS, _NO, _IS, _IS_NOT = range(len(_WORDS))
_SIGNS = (0, 1, -1, 1, -1, 1, -1)
_NOTHING = -1
_ROUNDING = 1e-9  # Strengths that differ by less are the same, and the first column is named.
_POWERS = np.array([*(10.0**places for places in range(309)), np.inf])
_SELDOM, _HANDFUL = 0.3, 3  # a share and a number of events


class Trait(msgspec.Struct, gc=False):
    column: int
    word: str
    phrase: str  # such as "high dwell" or "plan is team"
    sign: int  # 1 for more than the other events have, and -1 for less
    strength: float  # in deviations


class Labeller:
    """Knows what is usual among all the clusters, and says how a centre differs from that."""

    def __init__(self, clusters: Clusters, features: Sequence[str]) -> None:
        self._clusters, self._wording = clusters, _wording_of(clusters, features)
        own = clusters.points, clusters.centers, clusters.shares, clusters.presence
        self._usual = _usual(*own, clusters.scatters, self._wording.kinds)
        self._picks: dict[Clusters, tuple[Array, Array, Array, Array]] = {}

    def labels(self, view: Clusters, most: int) -> list[str]:
        """Such as "high dwell (129), plan is team (92%)", naming at most so many fields.

        `view` has all the clusters, or groups of them.
        """
        found, figures, _, _ = self._pick(view, most)
        # The JSON encoder writes numbers ten times as fast as `format` does. NaN becomes "null".
        numbers = msgspec.json.encode(figures[:most].ravel().tolist())[1:-1].decode() + ","
        texts = iter(numbers.replace(".0,", ",").replace("null", "").split(","))
        wording, (firsts, *others) = self._wording, found[:most].tolist()
        first, further, ends = wording.first, wording.further, wording.ends
        labels = [f"{first[at]}{next(texts)}{ends[at]}" for at in firsts]
        for traits in others:
            labels = [
                f"{label}{further[at]}{text}{ends[at]}"
                for label, at, text in zip(labels, traits, texts, strict=False)
            ]
        return labels

    def traits(self, view: Clusters, most: int) -> list[list[Trait]]:
        """What each label names, the most telling first."""
        found, _, strengths, _ = self._pick(view, most)
        phrases = self._wording.phrases
        every: list[list[Trait]] = []
        for row, places in enumerate(found[:most].T.tolist()):
            every.append(traits := [])
            for at in places:
                if at != _NOTHING:
                    column, word = divmod(at, len(_WORDS))
                    strength = abs(strengths.item(row, column))
                    traits.append(Trait(column, _WORDS[word], phrases[at], _SIGNS[word], strength))
        return every

    def standings(self, view: Clusters) -> Array:
        """For each centre and column, by how many deviations it is above the other events."""
        return self._pick(view, 0)[2]

    def holds(self, view: Clusters, claims: Sequence[Mapping[int, str]]) -> list[bool]:
        """For each centre, whether its words about some columns are still true.

        That takes less than to earn a word, so that no name flickers.
        """
        if not any(claims):
            return [True] * len(claims)
        _, _, strengths, words = self._pick(view, MOST_TRAITS)
        listed = [
            number
            for row, own in enumerate(claims)
            for column, word in own.items()
            for number in (row, column, _WORDS.index(word))
        ]
        return _hold(np.array(listed), view.centers, view.presence, strengths, words).tolist()

    def told_apart(self, label: str, segment: int) -> str:
        """A segment's label or, where nothing could be said of it, at least whose it is."""
        return self.nameless(segment) if label == self._wording.first[_NOTHING] else label

    def nameless(self, segment: int) -> str:
        return f"{self._wording.subject} group {segment}"

    def _pick(self, view: Clusters, most: int) -> tuple[Array, Array, Array, Array]:
        """A segment's name and label begin with the same traits, so those are picked once."""
        if not (pick := self._picks.get(view)) or len(pick[0]) < most:
            clusters, wording = self._clusters, self._wording
            points = view.points if view is clusters else clusters.locate(view.centers)
            own = points, view.centers, view.shares, view.presence, view.sizes
            units = clusters.space.inverse_scale, clusters.space.knees
            pick = _pick(*own, self._usual, wording.kinds, wording.fields, *units, most)
            self._picks[view] = pick
        return pick


class _Wording(NamedTuple):
    """The texts have an entry for each column and word, and a last one for no trait."""

    kinds: Array
    fields: Array  # a number for each column's field
    phrases: list[str]
    first: list[str]  # how a label begins
    further: list[str]
    ends: list[str]
    subject: str


def _wording_of(clusters: Clusters, features: Sequence[str]) -> _Wording:
    fields = [
        (own.name, own.kind, own.family, own.column, own.length, tuple(own.values.items()))
        for own in clusters.fields
        if own.kind != "number" or own.family
    ]
    return _wording(tuple(features), tuple(fields))


@functools.lru_cache(maxsize=64)
def _wording(
    features: tuple[str, ...],
    fields: tuple[tuple[str, str, str, int, int, tuple[tuple[str, int], ...]], ...],
) -> _Wording:
    kinds, owners = np.full(len(features), _NUMBER), np.arange(len(features))
    said = [[f"{word} {feature}" for word in _WORDS] for feature in features]
    families: dict[str, int] = {}
    for name, kind, family, column, length, values in fields:
        if family:
            owners[[column, *dict(values).values()]] = families.setdefault(family, column)
            for value, at in values:
                said[at] = [f"{word} {name}={shortened(value)}" for word in _WORDS]
        elif kind == "flag":
            kinds[column], said[column][_IS:] = _FLAG, [f"{name} is true", f"{name} is false"]
        elif kind == "array":
            kinds[column : column + length] = _ITEM
        else:
            for value, at in (("a rare value", column), *values):
                kinds[at], owners[at], value = _VALUE, column, shortened(value)
                said[at][_IS:] = [f"{name} is {value}", f"{name} is not {value}"]
                said[at][_NO] = f"no {name}"
    phrases = [phrase for words in said for phrase in words]
    ends = [")", ")", ")", ")", "%)", "%)", "%)"] * len(features)
    first = [f"{phrase} (" for phrase in phrases]
    subject = next((name for name, kind, *_ in fields if kind == "array"), "events")
    return _Wording(
        kinds,
        owners,
        phrases,
        [*first, f"similar {subject}"],
        [*(f", {text}" for text in first), ""],
        [*ends, ""],
        subject,
    )


@jit
def _usual(
    points: Array, centers: Array, shares: Array, present: Array, scatters: Array, kinds: Array
) -> Array:
    """For each column the share of events that have it, and their mean and deviation.

    Numbers are measured among `points`, where clusters count as round. Others are shares already.
    """
    width = points.shape[1]
    usual = np.zeros((3, width))
    for row in range(len(points)):
        for column in range(width):
            weight = shares[row] * (present[row, column] if len(present) else 1.0)
            value = points[row, column] if kinds[column] == _NUMBER else centers[row, column]
            usual[0, column] += weight
            usual[1, column] += weight * value
            usual[2, column] += weight * (value**2 + scatters[row] / width)
    for column in range(width):
        mean = usual[1, column] = usual[1, column] / (usual[0, column] + 1e-300)
        square = (
            usual[2, column] / (usual[0, column] + 1e-300) if kinds[column] == _NUMBER else mean
        )
        usual[2, column] = np.sqrt(max(square - mean**2, 0.0))
    return usual


@jit
def _pick(
    points: Array,
    centers: Array,
    shares: Array,
    present: Array,
    sizes: Array,
    usual: Array,
    kinds: Array,
    fields: Array,
    inverse_scale: Array,
    knees: Array,
    most: int,
) -> tuple[Array, Array, Array, Array]:
    """Each centre's traits as places among the phrases, and their figures, with a row for a rank.

    The first trait is the most telling one, and any others are notable. After those come the
    signed strength and the word of every column.
    """
    count, width = points.shape
    found, figures = np.full((most, count), _NOTHING), np.full((most, count), np.nan)
    strengths, words, ranks = (
        np.zeros((count, width)),
        np.zeros((count, width), np.int8),
        np.zeros(width),
    )
    for row in range(count):
        for column in range(width):
            kind, had = kinds[column], present[row, column] if len(present) else 1.0
            value = points[row, column] if kind == _NUMBER else centers[row, column]
            overall = usual[0, column], usual[1, column], usual[2, column]
            word, strength = _judge(kind, value, shares[row], sizes[row], had, *overall)
            words[row, column], strengths[row, column], ranks[column] = (
                word,
                strength,
                abs(strength),
            )
            if word == _NOTHING:
                ranks[column] = -1.0
            elif kind == _VALUE and word != _NO and not (word == _IS and value >= 0.5):
                # What a category is says more than what it is not.
                ranks[column] = min(ranks[column], NOTABLE if word == _IS_NOT else NOTABLE / 2)
        for place in range(most):
            best = 0
            for column in range(width):
                best = column if ranks[column] > ranks[best] + _ROUNDING else best
            if ranks[best] < (NOTABLE if place else 0.0):
                break
            word, value = words[row, best], centers[row, best]
            found[place, row] = len(_WORDS) * best + word
            if word >= _IS:
                figures[place, row] = np.rint(100 * (value if word == _IS else 1 - value)) + 0.0
            elif word == _NO:
                figures[place, row] = np.rint(100 - 100 * present[row, best])
            else:
                bend = value / knees[best] if len(knees) and knees[best] else 0.0
                slope = np.sqrt(1 + bend**2) if abs(bend) < 1e150 else abs(bend)
                figures[place, row] = rounded(value, slope * usual[2, best] / inverse_scale[best])
            for column in range(width):
                ranks[column] = -1.0 if fields[column] == fields[best] else ranks[column]
    return found, figures, strengths, words


@jit
def _hold(claims: Array, centers: Array, present: Array, strengths: Array, words: Array) -> Array:
    """Whether all claims about each centre hold. Each is a row, a column and a word."""
    holds = np.ones(len(centers), np.bool_)
    for at in range(0, len(claims), 3):
        row, column, word = claims[at], claims[at + 1], claims[at + 2]
        if word == _NO:
            holds[row] &= len(present) > 0 and present[row, column] <= 0.5
        elif words[row, column] in (_NO, _NOTHING) or (word == _IS and centers[row, column] < 0.4):
            holds[row] = False
        else:
            # A faint trait misleads if another centre has it far more strongly.
            bar, sign = NOTABLE / 4, _SIGNS[word]
            for other in range(len(centers)):
                bar = max(bar, sign * strengths[other, column] / 3)
            holds[row] &= sign * strengths[row, column] >= min(bar, NOTABLE)
    return holds


@inlined
def _judge(
    kind: int,
    value: float,
    share: float,
    size: int,
    had: float,
    all_had: float,
    mean: float,
    deviation: float,
) -> tuple[int, float]:
    """The word for one value of a centre, and its signed strength."""
    if kind == _ITEM:
        return _NOTHING, 0.0
    # A centre that holds most events lies near the mean, however far it is from the rest.
    others_had = min(max((all_had - share * had) / (1 - share), 0.0), 1.0) if share < 0.999 else had
    presence = (had - others_had) / (np.sqrt(max(all_had * (1 - all_had), 0.0)) + 1e-9)
    is_seldom = had < 0.5 if all_had <= _SELDOM else had <= min(_SELDOM, others_had + 0.1)
    if is_seldom and size * (1 - had) >= _HANDFUL:
        # Even if all are like it: the mean of the few that have it would pass for that of all.
        return _NO, min(presence, -NOTABLE)
    if had < 0.5 and (had * size < 10 or had < all_had / 4):
        return _NOTHING, 0.0
    rest = max(1 - share * had / (all_had + 1e-300), 0.05)
    strength = (value - mean) / (rest * deviation + 1e-300)
    if kind == _FLAG:
        is_true = value >= 0.5  # A minority is no trait, however much above the usual it is.
        return _IS if is_true else _IS_NOT, strength if (strength > 0) == is_true else 0.0
    if kind == _VALUE:
        if value <= 0.1 and strength <= -NOTABLE:
            return _IS_NOT, strength
        return _IS if value >= 0.25 and strength >= 0 else _NOTHING, strength
    if abs(strength) >= NOTABLE:
        return _HIGH if strength > 0 else _LOW, strength
    if had >= 0.9 and others_had <= 0.5 and size * (had - others_had) >= _HANDFUL:
        return _HAS, presence
    return _TYPICAL, strength


@step
def rounded(value: float, deviation: float) -> float:
    """Three digits, or more where a large value varies little, or fewer where it is all but 0."""
    size = min(max(abs(value), deviation / 10), 10 * deviation) or abs(value) or 1.0
    places = 2 - np.floor(np.log10(max(size, abs(value) * 1e-12, 1e-200)))
    factor = _POWERS[int(min(abs(places), len(_POWERS) - 1))]
    rounded = np.rint(value * factor) / factor if places > 0 else np.rint(value / factor) * factor
    return rounded + 0.0 if np.isfinite(rounded) else value
