"""A segment's short name. It is given once, and changes only if it has become untrue."""

import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence

import msgspec

from flink_isca.insight.labels import NOTABLE, Labeller, Trait
from flink_isca.model.view import Clusters

# The words that tell some clusters, given by their ids, from the others. There may be none.
TellingWords = Callable[[list[int]], list[str]]

_USUAL_TRAITS, _MOST_TRAITS = 2, 4
_LEAST_TRUE = NOTABLE / 4  # well under the bar for a new name, so that none flickers


class Name(msgspec.Struct, frozen=True, omit_defaults=True):
    text: str = ""
    claims: dict[str, int] = {}  # features, with 1 where it says more than usual and -1 for less
    words: tuple[str, ...] = ()  # the telling words that it is made of
    is_vague: bool = True  # It says too little, and gives way to one that says enough.


def renamed(
    names: Mapping[int, Name],
    segments: Clusters,
    labeller: Labeller,
    features: Sequence[str],
    words_of: Callable[[int], list[str]],
) -> dict[int, Name]:
    """`names`, which has those of absent segments too, with a true one for each of `segments`."""
    standings, ids = labeller.standings(segments), segments.ids.tolist()
    columns = {feature: column for column, feature in enumerate(features)}
    present = {number: names[number] for number in ids}
    every_trait: list[list[Trait]] = []
    for row in (-segments.weights).argsort(kind="stable").tolist():
        name, words = present.pop(number := ids[row]), words_of(number)
        is_true = set(name.words) <= set(words or name.words) and all(
            feature in columns and sign * standings[row, columns[feature]] >= _LEAST_TRUE
            for feature, sign in name.claims.items()
        )
        if name.is_vague or not is_true:
            every_trait = every_trait or labeller.traits(segments, _MOST_TRAITS)
            # A few events stand out by chance.
            bar = NOTABLE + 1.5 / max(int(segments.sizes[row]), 1) ** 0.5
            traits = [trait for trait in every_trait[row] if trait.sign and trait.strength >= bar]
            taken = {_words_in(other.text) for other in present.values()}
            vague = "typical" if every_trait[row] else f"{labeller.subject} group {number}"
            choices = _choices(words, traits, features, vague, number)
            best = next(each for each in choices if _words_in(each.text) not in taken)
            name = name if best.is_vague and is_true and name.text else best
        present[number] = name
    if all(name is names[number] for number, name in present.items()):
        return dict(names)
    # An absent segment reserves no name. If its own is taken, it gets another when it returns.
    taken = {_words_in(name.text) for name in present.values()}
    absent = {
        number: Name() if _words_in(name.text) in taken else name for number, name in names.items()
    }
    return absent | present


def _choices(
    words: list[str], traits: list[Trait], features: Sequence[str], vague: str, number: int
) -> Iterator[Name]:
    """Ever longer names, of which no two have the same words."""
    phrases, names = words or [trait.phrase for trait in traits], []
    for count in range(min(_USUAL_TRAITS, len(phrases)), min(_MOST_TRAITS, len(phrases)) + 1):
        claims = {} if words else {features[each.column]: each.sign for each in traits[:count]}
        names.append(
            Name(", ".join(phrases[:count]) or vague, claims, tuple(words[:count]), not phrases)
        )
    yield from names
    for text in _numbered(names[0].text, number):
        yield msgspec.structs.replace(names[0], text=text, is_vague=True)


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
