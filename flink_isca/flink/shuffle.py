"""The keys under which lanes are shuffled, chosen so that subtasks get equal shares of them."""

import numpy as np

from flink_isca.flink.settings import MAX_PARALLELISM

# An operator has this uid if the lanes are spread. So each checkpoint tells how to resume it.
SPREAD_UID = "isca-spread"

_CANDIDATES = np.arange(2048, 32768)  # above any lane's number, and dozens for each key group


def shuffle_keys(lanes: int, spread: bool) -> list[int]:
    """For each lane, and then the watch lane. State is stored under them, so they never change.

    A subtask has a range of key groups, so lanes at even steps suit any parallelism. Release 0.1.0
    took each lane's own number.
    """
    if not spread:
        return list(range(lanes + 1))
    groups = key_groups(_CANDIDATES)
    wanted = [(2 * lane + 1) * MAX_PARALLELISM // (2 * lanes) for lane in range(lanes)]
    keys = []
    for group in [*wanted, MAX_PARALLELISM - 1]:
        place = (groups == group).argmax()
        groups[place] = -1
        keys.append(int(_CANDIDATES[place]))
    return keys


def key_groups(keys: np.ndarray) -> np.ndarray:
    """Where Flink puts a row of one whole number: by MurmurHash3 of the row's hash code."""
    code = _rotated((keys + 62).astype(np.uint32) * np.uint32(0xCC9E2D51), 15) * np.uint32(
        0x1B873593
    )
    code = (_rotated(code, 13) * np.uint32(5) + np.uint32(0xE6546B64)) ^ np.uint32(4)
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        code = (code ^ code >> shift) * np.uint32(factor)
    return np.abs(code.view(np.int32).astype(np.int64)) % MAX_PARALLELISM


def _rotated(code: np.ndarray, bits: int) -> np.ndarray:
    return code << bits | code >> 32 - bits
