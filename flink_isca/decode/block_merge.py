"""Join blocks of events and cut them up anew, without expanding their tables."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from flink_isca.compiled.compiler import jit
from flink_isca.compiled.decimals import NOT_DECIMAL, SCALES, value_of
from flink_isca.compiled.steps import step
from flink_isca.decode.block_encoding import COLUMN_HEADER, read_column, to_decimals, write_column
from flink_isca.decode.events import BLOCK_FORMAT, POSITION, Events, StoredBlock
from flink_isca.decode.words import code_of


class MergedBlocks:
    """The rows of several blocks, numbered one block after another."""

    def __init__(self, stored: Sequence[bytes]) -> None:
        blocks = list(map(StoredBlock.of, stored))
        self.codes = [codes_of(block) for block in blocks]
        if any(_shape(block) != _shape(blocks[0]) for block in blocks):  # held over an upgrade
            blocks = [StoredBlock.of(Events.join(list(map(Events.from_bytes, stored))).to_bytes())]
        self._first, self.columns = blocks[0], blocks[0].columns
        self._data = np.frombuffer(b"".join(block.table for block in blocks), np.uint8)
        self._rows = np.array([block.rows for block in blocks])
        self._starts = _find_columns(self._data, self._rows, self.columns)
        self._texts = {text for block in blocks for text in block.texts}
        self._ids = None
        if self._first.ids:
            ids = [np.frombuffer(b.ids or b"", f"S{len(b.ids or b'') // b.rows}") for b in blocks]
            self._ids = np.concatenate(ids)
        self.positions = self.column(POSITION).view(np.int64)

    def column(self, column: int) -> np.ndarray:
        return _read_values(self._data, self._starts[column], self._rows)

    def cut(self, rows: np.ndarray, ends: np.ndarray) -> Iterator[StoredBlock]:
        """A block for each span of `rows` up to the next of `ends`. Its keys are left to fill."""
        bounds, first = np.append(0, ends), self._first
        out, stops = _write_blocks(self._data, self._starts, self._rows, rows, bounds)
        tables, ids = out.data, None if self._ids is None else self._ids[rows]
        rooms = (self.columns * (COLUMN_HEADER * np.arange(len(ends)) + 8 * bounds[:-1])).tolist()
        for (start, end), room, stop, least, texts in zip(
            itertools.pairwise(bounds.tolist()),
            rooms,
            stops.tolist(),
            np.minimum.reduceat(self.positions[rows], bounds[:-1]).tolist(),
            self._texts_in(rows, bounds),
            strict=False,
        ):
            yield StoredBlock(
                keys=[],
                first=least,
                rows=end - start,
                columns=self.columns,
                table=tables[room:stop],
                ids=None if ids is None else ids[start:end].tobytes(),
                layout=first.layout,
                word_columns=first.word_columns,
                texts=texts,
            )

    def _texts_in(self, rows: np.ndarray, bounds: np.ndarray) -> Iterator[list[str]]:
        if not self._texts:
            yield from itertools.repeat([])
        known, texts = zip(*sorted((code_of(text), text) for text in self._texts), strict=True)
        codes = np.array([self.column(column) for column in self._first.word_columns])
        used, ends = _used_words(codes, np.array(known), rows, bounds)
        found = [texts[word] for word in used.tolist()]
        yield from (found[start:end] for start, end in itertools.pairwise(ends.tolist()))


def codes_of(block: StoredBlock) -> np.ndarray:
    """Each row's place in the block's keys."""
    if not block.codes:
        return np.zeros(block.rows, np.uint8)
    return np.frombuffer(block.codes, np.min_scalar_type(len(block.keys)))


def bytes_of(block: StoredBlock, keys: list[str], codes: np.ndarray | None = None) -> bytes:
    """`codes` are needed if there are several keys."""
    block.keys = keys
    if codes is not None and len(keys) > 1:
        block.codes = codes.astype(np.min_scalar_type(len(keys))).tobytes()
    return BLOCK_FORMAT.encode(block)


def _shape(block: StoredBlock) -> tuple[object, ...]:
    return block.columns, list(block.layout.items()), block.word_columns, not block.ids


@jit(nogil=True)
def _find_columns(data: np.ndarray, rows: np.ndarray, columns: int) -> np.ndarray:
    """Where each column of each block starts."""
    starts, at = np.empty((columns, len(rows)), np.int64), 0
    for block in range(len(rows)):
        for column in range(columns):
            starts[column, block] = at
            at += COLUMN_HEADER + data[at + 1] * rows[block]
    return starts


@jit(nogil=True)
def _read_values(data: np.ndarray, starts: np.ndarray, rows: np.ndarray) -> np.ndarray:
    numbers = np.empty(rows.sum(), np.int64)
    values = numbers.view(np.float64)
    _read_blocks(data, starts, rows, numbers, values, True)
    return values


@step
def _read_blocks(
    data: np.ndarray,
    starts: np.ndarray,
    rows: np.ndarray,
    numbers: np.ndarray,
    values: np.ndarray,
    as_values: bool,
) -> None:
    """One column of all blocks. `values` are the same memory as `numbers`."""
    at = 0
    for block in range(len(rows)):
        own, places = numbers[at : at + rows[block]], data[starts[block]]
        read_column(data[starts[block] :], own)
        if as_values and places != NOT_DECIMAL:
            floats, scale = values[at : at + rows[block]], SCALES[places]
            for row in range(len(own)):
                floats[row] = value_of(own[row], scale)
        at += rows[block]


@jit(nogil=True)
def _write_blocks(
    data: np.ndarray, starts: np.ndarray, rows: np.ndarray, order: np.ndarray, bounds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each new block starts where it would if none were narrow. Also returns where each ends."""
    columns, blocks = len(starts), len(bounds) - 1
    out = np.empty(columns * (COLUMN_HEADER * blocks + 8 * len(order)), np.uint8)
    stops = np.empty(blocks, np.int64)
    for block in range(blocks):
        stops[block] = columns * (COLUMN_HEADER * block + 8 * bounds[block])
    numbers, taken = np.empty(rows.sum(), np.int64), np.empty(len(order), np.int64)
    wholes, taken_values = np.empty(len(order), np.int64), taken.view(np.float64)
    for column in range(columns):
        places, is_mixed = int(data[starts[column, 0]]), False
        for start in starts[column]:
            is_mixed |= data[start] != places
        _read_blocks(data, starts[column], rows, numbers, numbers.view(np.float64), is_mixed)
        for at in range(len(order)):
            taken[at] = numbers[np.uint64(order[at])]
        for block in range(blocks):
            start, end = bounds[block], bounds[block + 1]
            own = taken[start:end]
            if is_mixed:
                places = to_decimals(taken_values[start:end], wholes[start:end])
                own = own if places == NOT_DECIMAL else wholes[start:end]
            stops[block] += write_column(own, places, out[stops[block] :])
    return out, stops


@jit(nogil=True)
def _used_words(
    codes: np.ndarray, known: np.ndarray, order: np.ndarray, bounds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The places in `known` of the codes in each new block, and the bounds of each block's."""
    used, count = np.empty(len(codes) * len(order), np.int64), 0
    ends, last_block = np.zeros_like(bounds), np.full(len(known), -1)
    for block in range(len(bounds) - 1):
        for column in codes:
            for row in order[bounds[block] : bounds[block + 1]]:
                word, left = 0, len(known)
                while left > 1:
                    word += left // 2 if known[word + left // 2] <= column[row] else 0
                    left -= left // 2
                if known[word] == column[row] and last_block[word] != block:
                    used[count], last_block[word], count = word, block, count + 1
        ends[block + 1] = count
    return used[:count], ends
