import json
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from planted import shifted_shapes
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from flink_isca.errors import InputError, SettingsError, SetupError
from flink_isca.motifs import series_motifs

SERIES, BUMPS = shifted_shapes(90, 48)


def plain_warping(first, second, reach):
    costs = np.full((len(first) + 1, len(second) + 1), np.inf)
    costs[0, 0] = 0
    for row in range(len(first)):
        for column in range(max(0, row - reach), min(len(second), row + reach + 1)):
            before = min(costs[row, column], costs[row + 1, column], costs[row, column + 1])
            costs[row + 1, column + 1] = before + (first[row] - second[column]) ** 2
    return np.sqrt(costs[-1, -1] / len(first))


def test_shapes_are_told_apart_where_shifts_mislead_euclidean_kmeans():
    euclidean = KMeans(3, n_init=10, random_state=0).fit_predict(SERIES)
    assert adjusted_rand_score(BUMPS, euclidean) < 0.7
    assert adjusted_rand_score(BUMPS, series_motifs(SERIES, 3).labels) == 1


@pytest.mark.parametrize("band", [0, 0.2, 1])
def test_each_series_gets_the_nearest_shape_by_plain_banded_warping(band):
    series = np.random.default_rng(0).normal(size=(40, 20)).cumsum(axis=1)
    found = series_motifs(series, 4, band=band, normalize=False)
    reach = round(band * 20)
    distances = np.array(
        [[plain_warping(s, shape, reach) for shape in found.shapes] for s in series]
    )
    assert found.labels.tolist() == distances.argmin(axis=1).tolist()
    assert found.distances == pytest.approx(distances.min(axis=1))


def test_motifs_are_weighted_from_the_heaviest_with_their_nearest_series_as_exemplars():
    kept = np.flatnonzero((BUMPS != 2) | (np.arange(90) < 30))
    found = series_motifs(SERIES[kept], 3, ids=[f"s{row}" for row in kept])
    assert found.weights == pytest.approx([3 / 7, 3 / 7, 1 / 7])
    for motif in found.motifs:
        members = np.flatnonzero(found.labels == motif.id)
        assert found.exemplars[motif.id] == sorted(members, key=found.distances.item)[:3]
        assert motif.exemplars[0].id == f"s{kept[motif.exemplars[0].row]}"
    assert json.loads(found.to_json())["motifs"][2]["size"] == 10


def test_series_beyond_the_sample_are_labelled_too():
    series, bumps = shifted_shapes(2500, 30)
    assert adjusted_rand_score(bumps, series_motifs(series, 3).labels) > 0.99


def test_unequal_lengths_and_gaps_keep_their_shape():
    random, series = np.random.default_rng(0), []
    for values in SERIES:
        values = np.interp(np.linspace(0, 47, random.integers(40, 90)), np.arange(48), values)
        values[random.random(len(values)) < 0.1] = np.nan
        series.append(values)
    assert adjusted_rand_score(BUMPS, series_motifs(series, 3).labels) == 1


@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        lambda rows: dict(enumerate(rows)),
        pd.DataFrame,
        pl.DataFrame,
        lambda rows: rows[:, :, None],
        lambda rows: np.pad(rows, ((0, 0), (0, 9)), constant_values=np.nan),
    ],
)
def test_every_form_of_the_same_series_gives_the_same_result(form):
    assert series_motifs(form(SERIES), 3).to_json() == series_motifs(SERIES, 3).to_json()


def test_the_seed_fixes_the_result():
    first, again, other = (series_motifs(SERIES, 5, seed=seed).to_json() for seed in (1, 1, 2))
    assert first == again != other


def test_level_counts_only_without_normalising(caplog):
    flat = [[0.1] * 7, [0.1] * 7, [1e6 / 3] * 7]
    assert series_motifs(flat, 2, normalize=False).labels.tolist() == [0, 0, 1]
    assert series_motifs(flat, 2).labels.tolist() == [0, 0, 0]
    assert "only 1 of the 2" in caplog.text


def test_a_series_with_under_two_values_gets_no_motif(caplog):
    found = series_motifs([[1, 2, 3], [], [None, 5], [3, 2, 1]], 2)
    assert (found.labels < 0).tolist() == [False, True, True, False]
    assert found.to_frame()["distance"].null_count() == 2
    assert "2 series have fewer than two values" in caplog.text


@pytest.mark.parametrize(
    ("series", "options", "message"),
    [
        (SERIES[:2], {"k": 3}, "at least k=3 series"),
        ([], {}, "got 0"),
        ([1, 2, 3], {"k": 1}, "one long series"),
        (np.ones((9, 5, 2)), {}, r"shape \(5, 2\)"),
        ([[1, "x"]], {"k": 1}, "numbers in series 0"),
        ([[1, 2], [1, np.inf]], {"k": 1}, "finite values in series 1"),
        (np.ones((2, 2001)), {"k": 1}, "at most 2,000 points"),
        (SERIES, {"ids": ["a"]}, "an id for each of the 90"),
        (SERIES, {"k": 2.5}, "k as a whole number"),
        (SERIES, {"band": 10}, "band as a number from 0"),
        (pl.DataFrame({"time": [1], "value": [2]}), {}, "needs a `window`"),
    ],
)
def test_unusable_input_gets_a_message_that_names_the_cause(series, options, message):
    with pytest.raises((InputError, SettingsError), match=message):
        series_motifs(series, **options)


def test_a_missing_library_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "dtaidistance.dtw_cc", None)
    with pytest.raises(SetupError, match=r"pip install 'flink-isca\[motifs\]'"):
        series_motifs(SERIES)
