"""What an event's score says, and which fields it is put down to."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from model.streams import START, model_of, normal

from flink_isca import ISCA

STREAMS = {
    "normal": lambda rng, count: rng.normal(size=(count, 8)),
    "uniform": lambda rng, count: rng.random((count, 2)),
    "log-normal": lambda rng, count: rng.lognormal(0, 2, (count, 3)),
    "Cauchy": lambda rng, count: rng.standard_cauchy((count, 2)),
    "counts": lambda rng, count: rng.poisson(2, (count, 3)).astype(float),
    "gaps": lambda rng, count: np.where(
        rng.random((count, 5)) < 0.2, np.nan, rng.normal(size=(count, 5))
    ),
}


def scored(values, times=None, **settings):
    model, scores = model_of(values.shape[1], **settings), np.empty(len(values))
    model.learn(values, times, scores=scores)
    return scores


def visits(count, seed=0):
    rng = np.random.default_rng(seed)
    columns = {
        "cpu": rng.normal(50, 5, count),
        "amount": rng.lognormal(3, 1.5, count),
        "errors": np.zeros(count),
        "country": rng.choice(["de", "fr", "us"], count, p=[0.6, 0.3, 0.1]),
        "embedding": rng.normal(size=(count, 16)),
    }
    return pl.DataFrame(columns)


@pytest.fixture(scope="module")
def fitted():
    return ISCA().fit(visits(20_000))


@pytest.mark.parametrize("scale", ["auto", "std"])
@pytest.mark.parametrize("name", STREAMS)
def test_one_usual_event_in_ten_to_the_score_is_as_high(name, scale):
    rows = STREAMS[name](np.random.default_rng(1), 100_000)
    scores = scored(rows, scale=scale)
    for score in (1, 2, 3):
        assert 0.5 < (scores >= score).mean() * 10**score < 1.5


def test_the_score_goes_on_rising_beyond_all_that_was_seen():
    model = ISCA().fit(np.random.default_rng(0).lognormal(size=(20_000, 2)))
    scores = model.anomaly_score([[10.0**power, 1] for power in range(3, 30)])
    assert scores[0] > 3
    assert (np.diff(scores) > 0).all()


def test_an_event_is_scored_before_it_is_learned():
    rows = normal(3000, 3)
    rows[2500::100] *= 5
    expected, model = scored(rows), model_of(3)
    model.learn(rows[:2400])
    for row in range(2400, 3000):
        assert model.anomaly_scores(rows[row : row + 1]) == expected[row]
        model.learn(rows[row : row + 1])


def test_a_few_anomalies_with_a_cluster_of_their_own_still_score_high():
    rows = normal(20_000, 4)
    rows[::2000] = 9 + 0.01 * normal(10, 4)
    assert ISCA().fit(rows).anomaly_score([[9] * 4]) > 3


@pytest.mark.parametrize("share", [1, 0.2])
def test_a_fault_stays_unusual_for_an_hour_and_is_accepted_in_the_end(share):
    hour = 7200
    rows = normal(12 * hour, 10)
    is_faulty = np.random.default_rng(1).random(len(rows)) < share
    is_faulty[: 4 * hour] = False
    rows[is_faulty, 0] += 8
    scores = scored(rows, START + np.arange(len(rows)) * 3600 / hour)
    assert (scores[is_faulty][: int(share * hour)] > 3).mean() > 0.95
    assert (scores[-4 * hour :] > 3).mean() < 0.003


def test_a_fault_that_passes_leaves_the_calibration_as_it_was():
    rows = normal(80_000, 4)
    rows[30_000:31_000, 0] += 10
    assert 0.0003 < (scored(rows)[32_000:] > 3).mean() < 0.002


def test_a_slow_key_accepts_a_new_level_within_days():
    rows = normal(288 * 30, 1)
    rows[288 * 20 :] += 12
    by_day = (scored(rows, START + 300 * np.arange(len(rows))) > 3).reshape(30, 288).mean(axis=1)
    assert by_day[20] > 0.9
    assert by_day[25:].max() < 0.02


def test_a_stream_that_was_constant_learns_what_is_usual_once_it_varies():
    scores = scored(np.vstack([np.ones((2000, 2)), normal(30_000, 2)]))
    assert scores[100:2000].max() < 3 < scores[2000]
    assert 0.02 < (scores[-10_000:] > 1).mean() < 0.2


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("cpu", 90.0),
        ("amount", 1e6),
        ("errors", 0.01),
        ("country", pl.lit("nz")),
        ("embedding", pl.col("embedding") * 8),
    ],
)
def test_an_unusual_field_of_any_kind_scores_high_and_is_named(fitted, field, value):
    events = visits(20, seed=1).with_columns(**{field: value})
    assert fitted.anomaly_score(events).min() > 3
    assert {causes[0].field for causes in fitted.anomaly_causes(events)} == {field}


def test_a_cause_gives_the_value_beside_what_is_usual(fitted):
    event = visits(1, seed=1).with_columns(cpu=500.0)
    [[cause]] = fitted.anomaly_causes(event)
    assert cause.value == 500
    assert (cause.low, cause.usual, cause.high) == pytest.approx((40, 50, 60), abs=2)
    [[cause]] = fitted.anomaly_causes(visits(1, seed=1).with_columns(country=pl.lit("nz")))
    assert (cause.value, cause.usual) == ("nz", "de")


def test_a_fault_that_has_been_learned_is_still_put_down_to_its_field():
    rows = normal(13_000, 3)
    rows[10_000:, 1] += 10
    [[cause]] = ISCA().fit(rows).anomaly_causes([[0, 10, 0]])
    assert cause.field == "x1"
    assert cause.high < 3


def test_a_missing_value_is_no_anomaly_and_hides_none(fitted):
    events = visits(2000, seed=1).with_columns(cpu=pl.lit(None, pl.Float64))
    assert (fitted.anomaly_score(events) > 3).mean() < 0.005
    assert fitted.anomaly_score(events.with_columns(amount=1e7)).min() > 3


@pytest.mark.parametrize("values", [[5.0], [0.0, 1.0], [0.0] * 48 + [1.0, 7.0]])
def test_a_few_values_that_keep_repeating_are_never_far_from_usual(values):
    scores = scored(np.random.default_rng(0).choice(values, (100_000, 1)))[1000:]
    assert (scores > 3).mean() < 0.002
    assert scores.max() < 4.5


@pytest.mark.parametrize("name", ["plain", "gaps", "anchored", "cosine"])
def test_a_model_of_the_first_release_scores_at_once(name):
    model = ISCA.from_bytes(
        (Path(__file__).parents[1] / f"released/0.1.0/{name}.isca").read_bytes()
    )
    heaviest = model.cluster_centers_[model.cluster_weights_.argmax()]
    far = -1000 * model.cluster_centers_.mean(axis=0) - 1000
    usual, unusual = model.anomaly_score([heaviest, far])
    assert usual < 1 < unusual


def test_a_row_with_no_values_has_no_score_and_no_cause():
    model = ISCA().fit(normal(10, 2))
    scores = model.anomaly_score([[np.nan, np.nan], [0, 0], [50, 50]])
    assert np.isnan(scores[0])
    assert scores[1] < 1 < 3 < scores[2]
    assert model.anomaly_causes([[np.nan, np.nan]]) == [[]]


def test_a_diverted_outlier_is_scored():
    rows = normal(1000, 2)
    rows[900] = 30
    assert scored(rows, outlier_deviations=5)[900] > 3


def test_directions_are_scored_by_their_angle():
    model = ISCA(scale="cosine").fit(normal(5000, 32) + 3 * (np.arange(32) < 8))
    usual, other = model.anomaly_score([100 * (np.arange(32) < 8), np.arange(32) >= 24])
    assert usual < 1 < 3 < other


def test_the_events_of_an_anchor_are_usual():
    model = ISCA(scale="none", anchors=[{"name": "home", "center": [0, 0], "radius": 3}])
    usual, far = model.fit(normal(5000, 2)).anomaly_score([[0.5, 0.5], [20, 20]])
    assert usual < 1 < 3 < far
