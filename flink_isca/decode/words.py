"""Categories and free text among an event's numbers: each as its hash, with the texts beside."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from xxhash import xxh3_64_intdigest

from flink_isca.limits import SHOWN_BYTES

if TYPE_CHECKING:
    import pyarrow as pa


_CONTROLS = dict.fromkeys(range(32), " ")  # They would break a line, and take six bytes in JSON.


def code_of(text: str) -> float:
    """48 bits, which a float holds exactly. The same text has the same code in every batch."""
    return float(xxh3_64_intdigest(text.encode(errors="replace")) >> 16)


def encode_words(column: "pa.Array") -> tuple[np.ndarray, dict[float, str]]:
    """A column of text as codes, with NaN for null, and the text of each code."""
    encoded = column.dictionary_encode()
    texts = [text.translate(_CONTROLS) for text in encoded.dictionary.to_pylist()]
    codes = list(map(code_of, texts))
    places = encoded.indices.fill_null(len(texts)).to_numpy()
    return np.array([*codes, np.nan])[places], dict(zip(codes, texts, strict=True))


def shortened(text: str, most_bytes: int = SHOWN_BYTES) -> str:
    encoded = text.encode(errors="replace")
    if len(encoded) <= most_bytes:
        return text
    return encoded[: most_bytes - 3].decode(errors="ignore") + "…"


class Words(NamedTuple):
    columns: tuple[int, ...] = ()  # those of a table that hold codes
    texts: Mapping[float, str] = {}

    @classmethod
    def join(cls, several: Iterable[Self]) -> Self:
        columns: set[int] = set()
        texts: dict[float, str] = {}
        for words in several:
            columns.update(words.columns)
            texts.update(words.texts)
        return cls(tuple(sorted(columns)), texts)

    def used_in(self, table: np.ndarray) -> list[str]:
        codes = np.unique(table[:, self.columns]).tolist() if self.columns else []
        return [self.texts[code] for code in codes if code == code]
