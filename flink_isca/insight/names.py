"""A segment's short name. It is given once, and changes only if it has become untrue."""

import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from flink_isca.insight.labels import NOTABLE, Labeller, Trait
from flink_isca.model.view import Clusters

T = TypeVar("T")
# The words that tell some clusters, given by their ids, from the others. There may be none.
TellingWords = Callable[[list[int]], list[str]]

_USUAL_TRAITS, _MOST_TRAITS = 2, 4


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
    words_of: Callable[[int], list[str]],
) -> dict[int, Name]:
    """`names`, which has those of absent segments too, with a true one for each of `segments`."""
    ids, columns = segments.ids.tolist(), {name: column for column, name in enumerate(features)}
    present = {number: names[number] for number in ids}
    claims = [
        {columns[feature]: word for feature, word in name.claims.items() if feature in columns}
        for name in present.values()
    ]
    holds = labeller.holds(segments, claims)
    every_trait: list[list[Trait]] = []
    for row in (-segments.weights).argsort(kind="stable").tolist():
        name, words = present.pop(number := ids[row]), words_of(number)
        is_true = holds[row] and len(claims[row]) == len(name.claims)
        is_true &= set(name.words) <= set(words or name.words)
        if name.is_vague or not is_true:
            every_trait = every_trait or labeller.traits(segments, _MOST_TRAITS)
            taken = {_words_in(other.text) for other in present.values()}
            if words:
                choices = _of_words(words)
            else:
                choices = _of_traits(every_trait, row, int(segments.sizes[row]), features)
            choices = choices or [Name(labeller.nameless(number))]
            last = (
                replace(choices[0], text=text, is_vague=True)
                for text in _numbered(choices[0].text, number)
            )
            best = next(
                each for each in itertools.chain(choices, last) if _words_in(each.text) not in taken
            )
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


def _of_words(words: list[str]) -> list[Name]:
    return [Name(", ".join(own), {}, tuple(own), False) for own in _ever_longer(words)]


def _of_traits(
    every: list[list[Trait]], row: int, size: int, features: Sequence[str]
) -> list[Name]:
    bar = NOTABLE + 1.5 / max(size, 1) ** 0.5  # A few events stand out by chance.
    traits = [trait for trait in every[row] if trait.sign and trait.strength >= bar]
    if not traits:
        if every[row] and (first := every[row][0]).word == "no":
            return [Name(first.phrase, {features[first.column]: first.word})]
        return [Name("typical" if each.sign else each.phrase) for each in every[row][:1]]
    names = [
        Name(
            ", ".join(trait.phrase for trait in own),
            {features[trait.column]: trait.word for trait in own},
            is_vague=False,
        )
        for own in _ever_longer(traits)
    ]
    if (first := traits[0]).word in ("high", "low"):
        rivals = (each.strength for own in every for each in own if each.phrase == first.phrase)
        degree = "very" if first.strength == max(rivals) else "fairly"
        names.append(replace(names[0], text=f"{degree} {names[0].text}"))
    return names


def _ever_longer(parts: list[T]) -> list[list[T]]:
    counts = range(min(_USUAL_TRAITS, len(parts)), min(_MOST_TRAITS, len(parts)) + 1)
    return [parts[:count] for count in counts]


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
