"""Say what a segment had in a described field, beside what all events had."""

import functools
import math
import re
from collections.abc import Mapping, Sequence

from flink_isca.decode.words import shortened
from flink_isca.fields import Description

COMMONEST, STRIKING, WORDS, EXAMPLES = 3, 3, 8, 3
_STRIKING_RATIO, _STRIKING_SHARE = 1.25, 0.01
_TELLING_RATIO, _LEAST_EVIDENCE = 2.0, 4.0
_WORD = re.compile(r"\b[^\W\d_](?:\w|\.(?=\w)){0,22}(?:\w\b|\+\+|#)")


def of_number(name: str, mean: float, average: float, is_flag: bool) -> Description:
    own, usual = (_percent(value) if is_flag else _figure(value) for value in (mean, average))
    return Description(
        text=f"{name} {own} (average {usual})",
        mean=float(f"{mean:.6g}"),
        average=float(f"{average:.6g}"),
    )


def of_category(name: str, shares: Mapping[str, float], usual: Mapping[str, float]) -> Description:
    """The commonest values, and then any that are much commoner here than among all events."""
    ranked = sorted(filter(shares.get, shares), key=lambda value: (-shares[value], value))
    striking = [
        value
        for value in ranked[COMMONEST:]
        if shares[value] >= max(_STRIKING_RATIO * usual[value], _STRIKING_SHARE)
    ]
    striking.sort(key=lambda value: -_information(shares[value], usual[value]))
    shown = ranked[:COMMONEST] + striking[:STRIKING]
    listed = (
        f"{shortened(value)} {_percent(shares[value])} (average {_percent(usual[value])})"
        for value in shown
    )
    return Description(
        text=f"{name}: {', '.join(listed) or 'no common value'}",
        values={shortened(value): round(shares[value], 4) for value in shown},
        averages={shortened(value): round(usual[value], 4) for value in shown},
    )


def of_text(name: str, words: Sequence[str], examples: Sequence[str]) -> Description:
    """`words` are the telling ones. Of the examples, those that have most of them are shown."""
    chosen = sorted(examples, key=lambda text: -sum(word in text.lower() for word in words))
    return Description(
        text=f"{name}: {', '.join(words) or 'no telling words'}",
        words=list(words),
        examples=list(dict.fromkeys(chosen))[:EXAMPLES],
    )


def telling(
    counts: Mapping[str, float], texts: float, usual: Mapping[str, float], all_texts: float
) -> list[str]:
    """The words that set some texts apart from the others, the most telling first.

    Both tables count texts with a word. The evidence is a log-likelihood ratio against chance.
    """
    part, ranked = texts / all_texts, []
    for word, count, others in _commoner(counts, part, usual):
        evidence = count * math.log(count / (count + others) / part) if count else 0.0
        evidence += others * math.log(others / (count + others) / (1 - part)) if others else 0.0
        if evidence >= _LEAST_EVIDENCE:
            ranked.append((-evidence, word))
    return [word for _, word in sorted(ranked)]


def promising(
    counts: Mapping[str, float], texts: float, usual: Mapping[str, float], all_texts: float
) -> list[str]:
    """The words that could become telling. One that is in many of the texts comes first."""
    own = _commoner(counts, texts / all_texts, usual)
    return [word for _, _, word in sorted([(-count, others, word) for word, count, others in own])]


def _commoner(
    counts: Mapping[str, float], part: float, usual: Mapping[str, float]
) -> list[tuple[str, float, float]]:
    """The words that are much commoner in this part of the texts, with both of their counts."""
    if part >= 1:
        return []
    ratio = _TELLING_RATIO * part / (1 - part)
    return [
        (word, count, others if others > 0 else 0.0)
        for word, count in counts.items()
        if count >= ratio * (others := usual.get(word, 0.0) - count)
    ]


def _information(share: float, usual: float) -> float:
    """How much a share that is above the usual one tells: the Poisson log-likelihood ratio."""
    return share * math.log(share / usual) - share + usual if share > usual > 0 else 0.0


def _percent(share: float) -> str:
    return f"{share:.1%}" if 0 < share < 0.0995 else f"{share:.0%}"


def _figure(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.3g}"


@functools.lru_cache(maxsize=4096)  # Names of products and pages recur.
def words_of(text: str) -> tuple[str, ...]:
    """The distinct words of a text, in lower case. "node.js" and "c++" are one each."""
    return tuple(dict.fromkeys(_WORD.findall(text.lower())))
