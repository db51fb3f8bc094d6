"""Say what a segment had in a described field, beside what all events had."""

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
    counts: Mapping[str, float],
    texts: float,
    usual: Mapping[str, float],
    all_texts: float,
    least: float = _LEAST_EVIDENCE,
) -> list[str]:
    """The words that set some texts apart from the others, the most telling first.

    Both tables count texts with a word. `least` is a log-likelihood ratio against chance.
    """
    part, evidence = texts / all_texts, {}
    for word, count in counts.items():
        others = max(usual.get(word, 0) - count, 0)
        if part < 1 and count / part >= _TELLING_RATIO * others / (1 - part):
            sides = (count, part), (others, 1 - part)
            evidence[word] = sum(n * math.log(n / (count + others) / p) for n, p in sides if n)
    found = [word for word in evidence if evidence[word] >= least]
    return sorted(found, key=lambda word: (-evidence[word], word))


def _information(share: float, usual: float) -> float:
    """How much a share that is above the usual one tells: the Poisson log-likelihood ratio."""
    return share * math.log(share / usual) - share + usual if share > usual > 0 else 0.0


def _percent(share: float) -> str:
    return f"{share:.1%}" if 0 < share < 0.0995 else f"{share:.0%}"


def _figure(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.3g}"


def words_of(text: str) -> list[str]:
    """The distinct words of a text, in lower case. "node.js" and "c++" are one each."""
    return list(dict.fromkeys(_WORD.findall(text.lower())))
