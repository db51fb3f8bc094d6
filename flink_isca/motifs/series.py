"""The typical shapes of many time series."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import msgspec
import numpy as np
import polars as pl

from flink_isca.compiled.layout import Array
from flink_isca.errors import InputError, SettingsError
from flink_isca.model.summary import EXEMPLARS
from flink_isca.motifs.arguments import MOST_MOTIFS, check_range, column_list, plain_list, seeded
from flink_isca.motifs.rows import as_matrix, each_series
from flink_isca.motifs.warping import Warping
from flink_isca.motifs.windows import Span, cut_windows

log = logging.getLogger(__name__)

_SAMPLE = 1000  # series to learn from; all are then labelled
_SAMPLE_PER_MOTIF = 20


class Exemplar(msgspec.Struct, omit_defaults=True):
    """A real series. Its `values` are as they were compared: filled in, stretched, normalised."""

    row: int
    id: Any
    values: list[float]
    start: datetime | float | None = None

    def __str__(self) -> str:
        if isinstance(self.start, datetime):
            return f"{self.id} {self.start:%Y-%m-%d %H:%M}".removesuffix(" 00:00")
        return str(self.id) if self.start is None else f"{self.id} from {self.start:.10g}"


class SeriesMotif(msgspec.Struct):
    """`radius` is the root mean square distance of its `size` series to its `shape`."""

    id: int
    size: int
    weight: float
    radius: float
    shape: list[float]
    exemplars: list[Exemplar]


@dataclass(frozen=True, eq=False)
class SeriesMotifs:
    """The motifs, heaviest first, and for each series its motif and its distance to that."""

    motifs: list[SeriesMotif] = field(repr=False)
    labels: Array  # -1 for a series with fewer than two values
    distances: Array
    ids: Sequence[Any] = field(repr=False)
    starts: Sequence[datetime | float] | None = field(repr=False)  # of windows

    @property
    def shapes(self) -> Array:
        return np.array([motif.shape for motif in self.motifs])

    @property
    def weights(self) -> Array:
        return np.array([motif.weight for motif in self.motifs])

    @property
    def exemplars(self) -> list[list[int]]:
        """For each motif, the rows of the series nearest to it."""
        return [[exemplar.row for exemplar in motif.exemplars] for motif in self.motifs]

    def to_frame(self) -> pl.DataFrame:
        """A row for each series or window."""
        names = {"id": self.ids} | ({"start": self.starts} if self.starts else {})
        found = {"motif": self.labels, "distance": self.distances}
        return pl.DataFrame(names | found, strict=False, nan_to_null=True)

    def to_json(self) -> str:
        return msgspec.json.encode({"motifs": self.motifs}, enc_hook=str).decode()


def series_motifs(
    series: Any,
    k: int = 8,
    *,
    band: float = 0.2,
    normalize: bool = True,
    ids: Any = None,
    window: Span | None = None,
    step: Span | None = None,
    entity: str | None = None,
    time: str = "time",
    value: str = "value",
    seed: int = 0,
) -> SeriesMotifs:
    """The `k` typical shapes of `series`: a table's rows, or a list or dict of any lengths.

    NaN is a gap. A point may shift by the share `band` of the length. With `normalize`, level and
    amplitude are ignored. With a `window`, a number of points or a time such as "1d", `series` is
    a long table of `entity` (if there are several), `time` and `value`, with a point each `step`.

    >>> found = series_motifs([[0, 9, 0, 0], [0, 0, 9, 0], [1, 2, 3, 4]], k=2)
    >>> found.labels.tolist()
    [0, 0, 1]
    """
    check_range("k", k, 1, MOST_MOTIFS)
    check_range("band", band, 0.0, 1.0)
    random, starts = seeded(seed), None
    if window is not None:
        series, ids, starts = cut_windows(series, entity, time, value, window, step)
    elif step is not None or {time, value} <= set(column_list(series)):
        raise SettingsError("A long table needs a `window` to be cut into, such as '1d' or 24")
    elif isinstance(series, dict):
        ids, series = list(series), series.values()
    listed = each_series(series)
    ids = range(len(listed)) if ids is None else plain_list(ids)
    if len(ids) != len(listed):
        raise InputError(f"Expected an id for each of the {len(listed):,} series, got {len(ids):,}")
    rows = _usable_rows(listed, k)
    matrix = as_matrix([listed[row] for row in rows], normalize)
    shapes, nearest, gaps = _summarise(matrix, k, band, random)

    motifs = []
    for number, shape in enumerate(shapes):
        members = np.flatnonzero(nearest == number)
        exemplars = []
        for member in members[gaps[members].argsort(kind="stable")[:EXEMPLARS]]:
            row = rows[member]
            start = starts[row] if starts else None
            exemplars.append(Exemplar(row, ids[row], matrix[member].tolist(), start))
        size, radius = len(members), float(np.sqrt(np.mean(gaps[members] ** 2)))
        motifs.append(
            SeriesMotif(number, size, size / len(rows), radius, shape.tolist(), exemplars)
        )
    labels, distances = np.full(len(listed), -1), np.full(len(listed), np.nan)
    labels[rows], distances[rows] = nearest, gaps
    return SeriesMotifs(motifs, labels, distances, ids, starts)


def _usable_rows(series: list[Array], k: int) -> list[int]:
    rows = [row for row, values in enumerate(series) if len(values)]
    if len(rows) < k:
        raise InputError(
            f"Expected at least k={k} series of two values or more, got {len(rows)}. "
            "Lower k, or give more series."
        )
    if unusable := len(series) - len(rows):
        log.warning(f"{unusable:,} series have fewer than two values, and get the label -1.")
    return rows


def _summarise(
    matrix: Array, k: int, band: float, random: np.random.Generator
) -> tuple[Array, Array, Array]:
    """The shapes from the heaviest down, and each series' shape and distance."""
    warping = Warping(matrix.shape[1], band)
    sample = random.permutation(len(matrix))[: max(_SAMPLE, _SAMPLE_PER_MOTIF * k)]
    shapes = warping.typical_shapes(matrix[sample], k, random)
    labels, distances = warping.nearest(matrix, shapes)
    sizes = np.bincount(labels, minlength=len(shapes))
    order, count = (-sizes).argsort(kind="stable"), np.count_nonzero(sizes)
    if count < k:
        log.warning(f"The series have only {count} of the {k} distinct shapes asked for.")
    return shapes[order[:count]], order.argsort()[labels], distances / matrix.shape[1] ** 0.5
