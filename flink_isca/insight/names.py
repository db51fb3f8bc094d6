"""A segment's short name. It is given once, and changes only if it has become untrue."""

import functools
import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from flink_isca.insight.labels import MOST_TRAITS, NOTABLE, Labeller, Trait
from flink_isca.model.view import Clusters

T = TypeVar("T")
# The words that tell some clusters, given by their ids, from the others. There may be none.
TellingWords = Callable[[list[int]], list[str]]

_USUAL_TRAITS = 2


class Name(msgspec.Struct, frozen=True, omit_defaults=True):
    text: str = ""
    claims: dict[str, str] = {}  # features, and the word that it says of each
    words: tuple[str, ...] = ()  # the telling words that it is made of
    is_vague: bool = True  # It says too little, and gives way to one that says enough.


def renamed(
    names: Mapping[int, Name],
    segments: Clusters,
    labeller: Labeller,
    features: Sequence[str],
    words_of: Callable[[int], list[str]] | None,
) -> dict[int, Name]:
    """The `names` that change, so that each of `segments` has a true one. Some may be absent."""
    ids, sizes, weights = segments.ids.tolist(), segments.sizes.tolist(), segments.weights.tolist()
    present = [names[number] for number in ids]
    holds = _holding(present, segments, labeller, features)
    taken = [_words_in(name.text) for name in present]
    changed: dict[int, Name] = {}
    every_trait: list[list[Trait]] = []
    for row in sorted(range(len(ids)), key=weights.__getitem__, reverse=True):
        name, words = present[row], words_of(ids[row]) if words_of else []
        is_true = holds[row] and (not words or set(name.words) <= set(words))
        if name.is_vague or not is_true:
            every_trait = every_trait or labeller.traits(segments, MOST_TRAITS)
            choices = (
                _of_words(words) if words else _of_traits(every_trait, row, sizes[row], features)
            )
            best = _first_free(choices, taken[:row] + taken[row + 1 :], ids[row], labeller)
            if not (best.is_vague and is_true and name.text):
                changed[ids[row]], taken[row] = best, _words_in(best.text)
    # An absent segment reserves no name. If its own is taken, it gets another when it returns.
    for number in names.keys() - ids if changed else ():
        if _words_in(names[number].text) in taken:
            changed[number] = Name()
    return changed


def _holding(
    names: list[Name], segments: Clusters, labeller: Labeller, features: Sequence[str]
) -> list[bool]:
    """Whether what each name says of features is true."""
    if not (claimed := {feature for name in names for feature in name.claims}):
        return [True] * len(names)
    columns = {name: column for column, name in enumerate(features) if name in claimed}
    claims = [
        {columns[feature]: word for feature, word in name.claims.items() if feature in columns}
        for name in names
    ]
    found = zip(labeller.holds(segments, claims), claims, names, strict=True)
    return [holds and len(own) == len(name.claims) for holds, own, name in found]


def _first_free(
    choices: Iterator[Name], taken: list[frozenset[str]], number: int, labeller: Labeller
) -> Name:
    """If all are taken, the first with the segment's number after it."""
    first = next(choices, None) or Name(labeller.nameless(number))
    if _words_in(first.text) not in taken:
        return first
    numbered = (replace(first, text=text, is_vague=True) for text in _numbered(first.text, number))
    every = itertools.chain(choices, numbered)
    return next(each for each in every if _words_in(each.text) not in taken)


def _of_words(words: list[str]) -> Iterator[Name]:
    return (Name(", ".join(own), {}, tuple(own), False) for own in _ever_longer(words))


def _of_traits(
    every: list[list[Trait]], row: int, size: int, features: Sequence[str]
) -> Iterator[Name]:
    bar = NOTABLE + 1.5 / max(size, 1) ** 0.5  # A few events stand out by chance.
    traits = [trait for trait in every[row] if trait.sign and trait.strength >= bar]
    if not traits:
        if every[row] and (first := every[row][0]).word == "no":
            yield Name(first.phrase, {features[first.column]: first.word})
        elif every[row]:
            yield Name("typical" if first.sign else first.phrase)
        return

    def name_of(own: list[Trait]) -> Name:
        claims = {features[trait.column]: trait.word for trait in own}
        return Name(", ".join([trait.phrase for trait in own]), claims, is_vague=False)

    yield from map(name_of, _ever_longer(traits))
    if (first := traits[0]).word in ("high", "low"):
        rivals = (each.strength for own in every for each in own if each.phrase == first.phrase)
        degree = "very" if first.strength == max(rivals) else "fairly"
        usual = name_of(traits[:_USUAL_TRAITS])
        yield replace(usual, text=f"{degree} {usual.text}")


def _ever_longer(parts: list[T]) -> list[list[T]]:
    counts = range(min(_USUAL_TRAITS, len(parts)), min(MOST_TRAITS, len(parts)) + 1)
    return [parts[:count] for count in counts]


def shown_names(own: Mapping[int, str], given: Mapping[int, str]) -> dict[int, str]:
    """Each segment's own name, unless the user has given it one. No two have the same words."""
    shown, taken = {}, set()
    for number in sorted(own, key=lambda number: number not in given) if given else own:
        text = given.get(number, own[number])
        if _words_in(text) in taken:
            text = next(each for each in _numbered(text, number) if _words_in(each) not in taken)
        shown[number] = text
        taken.add(_words_in(text))
    return shown


def _numbered(text: str, number: int) -> Iterator[str]:
    yield f"{text} #{number}"
    yield from (f"{text} #{number}.{count}" for count in itertools.count(2))


@functools.lru_cache(maxsize=4096)
def _words_in(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"[^\W_]+", text.casefold()))
