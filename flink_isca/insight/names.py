"""A segment's short name. It is given once, and changes only if it has become untrue."""

import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence

import msgspec
import numpy as np

from flink_isca.insight.labels import NOTABLE, Labeller, Trait
from flink_isca.model.view import Clusters

# The words that tell some clusters, given by their ids, from the others. There may be none.
TellingWords = Callable[[list[int]], list[str]]

_USUAL_TRAITS, _MOST_TRAITS = 2, 4


class Name(msgspec.Struct, frozen=True, omit_defaults=True):
    text: str = ""
    claims: dict[str, int] = {}  # features, with 1 where it says more than usual and -1 for less
    is_vague: bool = True  # It says nothing, and gives way to one that does.


def renamed(
    names: Mapping[int, Name],
    segments: Clusters,
    labeller: Labeller,
    features: Sequence[str],
    words_of: Callable[[int], list[str]],
) -> dict[int, Name]:
    """`names`, which has those of absent segments too, with a true one for each of `segments`."""
    names, standings = dict(names), labeller.standings(segments)
    columns = {feature: column for column, feature in enumerate(features)}
    every_trait: list[list[Trait]] = []
    for row in (-segments.weights).argsort(kind="stable").tolist():
        number, size = int(segments.ids[row]), max(int(segments.sizes[row]), 1)
        name = names.pop(number)
        is_true = all(
            feature in columns and sign * standings[row, columns[feature]] >= 0
            for feature, sign in name.claims.items()
        )
        if name.is_vague or not is_true:
            every_trait = every_trait or labeller.traits(segments, _MOST_TRAITS)
            bar = NOTABLE + 1.5 / np.sqrt(size)  # A few events stand out by chance.
            traits = [trait for trait in every_trait[row] if trait.sign and trait.strength >= bar]
            words = words_of(number)
            if words or traits or not (is_true and name.text):
                taken = {_words_in(other.text) for other in names.values()}
                vague = "typical" if every_trait[row] else f"{labeller.subject} group {number}"
                choices = _choices(words, traits, features, vague, number)
                name = next(each for each in choices if _words_in(each.text) not in taken)
        names[number] = name
    return names


def _choices(
    words: list[str], traits: list[Trait], features: Sequence[str], vague: str, number: int
) -> Iterator[Name]:
    """Ever longer names, of which no two have the same words."""
    phrases, names = words or [trait.phrase for trait in traits], []
    for count in range(min(_USUAL_TRAITS, len(phrases)), min(_MOST_TRAITS, len(phrases)) + 1):
        claims = {} if words else {features[each.column]: each.sign for each in traits[:count]}
        names.append(Name(", ".join(phrases[:count]) or vague, claims, not phrases))
    yield from names
    for text in _numbered(names[0].text, number):
        yield msgspec.structs.replace(names[0], text=text)


def shown_names(own: Mapping[int, str], given: Mapping[int, str]) -> dict[int, str]:
    """Each segment's own name, unless the user has given it one. No two have the same words."""
    shown, taken = {}, set()
    for number in sorted(own, key=lambda number: number not in given):
        text = given.get(number, own[number])
        choices = itertools.chain([text], _numbered(text, number))
        shown[number] = next(each for each in choices if _words_in(each) not in taken)
        taken.add(_words_in(shown[number]))
    return shown


def _numbered(text: str, number: int) -> Iterator[str]:
    yield f"{text} #{number}"
    yield from (f"{text} #{number}.{count}" for count in itertools.count(2))


def _words_in(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"[^\W_]+", text.casefold()))
