"""Tell whether a file or a folder runs newest first.

It goes by what most pairs of a key's times say, so stray times and jitter change nothing.
"""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from flink_isca.errors import InputError

_PIECE, _MOST_ROWS = 256, 1 << 15  # the sample has runs of neighbours, from all over the file
_CLEAR = 4  # so many pairs must go one way for each that goes the other
_ENOUGH = 20  # rows, to refuse a file
_LONG_RUN = 50
_NOTABLE = 0.02  # the share of the rows that some keys must have to count as an order of their own
_WAY_OUT = "Sort it by time, oldest first, or read it as it is with --set file.order=as_written"


class TimeOrder:
    """The order of one file's times so far."""

    def __init__(self) -> None:
        self._sample = pl.DataFrame(schema={"piece": pl.Int64, "key": pl.String, "time": float})
        self._rows, self._stride = 0, 1

    def add(self, times: np.ndarray, keys: Callable[[], pl.Series]) -> None:
        pieces = np.arange(self._rows, self._rows + len(times)) // _PIECE
        self._rows += len(times)
        while self._rows > _MOST_ROWS * self._stride:
            self._stride *= 2
            self._sample = self._sample.filter(pl.col("piece") % self._stride == 0)
        rows = np.flatnonzero((pieces & self._stride - 1 == 0) & ~np.isnan(times))
        # Where all times rise, so do each key's, and the usual file is spared reading its keys.
        rises = len(times) > _PIECE and times[0] < times[-1] and (np.diff(times) >= 0).all()
        own = pl.repeat("", len(rows), eager=True) if rises else keys().gather(rows)
        more = pl.DataFrame({"piece": pieces[rows], "key": own, "time": times[rows]})
        self._sample = pl.concat([self._sample, more], rechunk=True)

    @property
    def has_begun_oldest_first(self) -> bool:
        """Or in no order. Until the times differ, or while they fall, it is too soon to say."""
        near, far = self._steps(), self._steps(2, 4, 8)
        return 10 * np.count_nonzero(far) > len(far) and not _fall(far, 0.1) and not _fall(near)

    def is_newest_first(self) -> bool | None:
        """None if the times do not tell. A file that neither direction puts in order is refused."""
        near, far = self._steps(), self._steps(2, 4, 8)
        self._check_keys()
        if _fall(far, 0.1):
            if len(near) >= _ENOUGH and _fall(-near):
                raise InputError(
                    "It is made of parts that run oldest first, with the newest part first, so "
                    f"reading it backwards would not put it in order. {_WAY_OUT}"
                )
            return True
        if not _fall(near):
            return False if 10 * np.count_nonzero(far) > len(far) else None
        if not _fall(-self._steps(2)):
            return True
        if (near < 0).sum() > _LONG_RUN * (near > 0).sum():
            raise InputError(
                "It is made of parts that run newest first, with the oldest part first, so "
                f"reading it backwards would not put it in order. {_WAY_OUT}"
            )
        return False

    def _steps(self, *fractions: int) -> np.ndarray:
        """From each time to its key's next, or to the one a half, say, of its key's rows later."""
        rows = self._sample.sort("key", maintain_order=True)
        times, lengths = (
            rows["time"].to_numpy(),
            rows["key"].rle().struct["len"].cast(int).to_numpy(),
        )
        counts, ends = (np.repeat(own, lengths) for own in (lengths, lengths.cumsum()))
        steps = []
        for lag in [np.maximum(counts // fraction, 1) for fraction in fractions] or [1]:
            later = np.arange(len(times)) + lag
            steps.append(times[later[later < ends]] - times[later < ends])
        return np.concatenate(steps)

    def _check_keys(self) -> None:
        steps = self._sample.with_columns(step=pl.col("time").diff().over("key"))
        step = pl.col("step")
        keys = steps.group_by("key").agg(pl.len(), up=(step > 0).sum(), down=(step < 0).sum())
        falling, rising = (
            keys.filter(pl.col("len") >= _ENOUGH)
            .filter(pl.col(way) > _CLEAR * pl.col(other), 2 * pl.col(way) >= pl.col("len"))
            .sort("key")
            for way, other in (("down", "up"), ("up", "down"))
        )
        if min(int(falling["len"].sum()), int(rising["len"].sum())) > _NOTABLE * len(steps):
            raise InputError(
                f"The key {falling['key'][0]!r} runs newest first, and others oldest first. "
                f"{_WAY_OUT}"
            )


def _fall(steps: np.ndarray, least_share: float = 0.5) -> bool:
    down = np.count_nonzero(steps < 0)
    return bool(down > _CLEAR * np.count_nonzero(steps > 0) and down >= least_share * len(steps))


def files_run_newest_first(names: Sequence[str], head: Callable[[int], pl.DataFrame]) -> bool:
    """Whether a folder's first file is its newest, as with pages of an export or rotated logs.

    `head` gives the `key` and `time` of a file's first records.
    """
    last = next((own for file in range(len(names) - 1, 0, -1) if len(own := head(file))), None)
    if last is None:
        return False
    first = next(own for file in range(len(names)) if len(own := head(file)))
    ends = [_spans(own.with_columns(key=pl.lit("")), 0) for own in (first, last)]
    if not _steps_between(ends)["down"].any():
        return False
    steps = _steps_between([_spans(head(file), file) for file in range(len(names))])
    down, up = steps.filter("down"), steps.filter("up")
    if len(down) > 2 * len(up) > 0 and len(up) > _NOTABLE * len(down) and len(steps) > 3:
        raise InputError(
            f"The files run newest first by name, but {names[up['file'][0]]} is newer than the one "
            "before it. Rename them so that their names follow their times, or read them as they "
            "are with --set file.order=as_written"
        )
    return len(down) > _CLEAR * len(up) and 2 * len(down) >= len(steps)


def _spans(head: pl.DataFrame, file: int) -> pl.DataFrame:
    """For each key, where most of its times lie."""
    time = pl.col("time")
    return head.group_by("key").agg(file=file, low=time.quantile(0.1), high=time.quantile(0.9))


def _steps_between(spans: list[pl.DataFrame]) -> pl.DataFrame:
    """Whether each key's times lie below or above those that it had in the file before."""
    low, high = pl.col("low"), pl.col("high")
    below, above = high <= low.shift(), low >= high.shift()
    steps = pl.concat(spans).select(
        "file", down=(below & ~above).over("key"), up=(above & ~below).over("key")
    )
    return steps.drop_nulls()
