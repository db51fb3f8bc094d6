"""The kernels against plain, slow statements of the same rules."""

import itertools

import numba
import numpy as np
import pytest
from model.streams import START, THREE, blobs, distances, model_of, normal

from flink_isca import ISCA
from flink_isca.model.kernels.parts import best_bisection, cheapest_pair
from flink_isca.model.kernels.state import PARTS, open_state


def eager_spheres(rows, times, weights, radius, half_life, factor, age):
    """Decay and age every sphere at every event. Returns (centre, weight, size, radius) of each."""
    spheres, clock = [], times[0]
    for row, time, weight in zip(rows, times, weights, strict=True):
        elapsed, clock = max(time - clock, 0), max(time, clock)
        spheres = [sphere for sphere in spheres if clock - sphere["last"] < age]
        for sphere in spheres:
            sphere["weights"] *= factor * 0.5 ** (elapsed / half_life)
        centers = [np.average(s["rows"], axis=0, weights=s["weights"]) for s in spheres]
        gaps = [np.sqrt(np.mean((row - center) ** 2)) for center in centers]
        if min(gaps, default=np.inf) > radius:
            spheres.append({"rows": [], "weights": np.empty(0), "last": time})
            gaps.append(0)
        sphere = spheres[np.argmin(gaps)]
        sphere["rows"].append(row)
        sphere["weights"] = np.append(
            sphere["weights"], weight * 0.5 ** ((clock - time) / half_life)
        )
        sphere["last"] = max(sphere["last"], time)
    for sphere in spheres:
        center = np.average(sphere["rows"], axis=0, weights=sphere["weights"])
        squares = ((sphere["rows"] - center) ** 2).mean(axis=1)
        spread = np.sqrt(np.average(squares, weights=sphere["weights"]))
        yield center, sphere["weights"].sum(), len(sphere["rows"]), spread


@pytest.mark.parametrize("seed", range(6))
def test_lazy_decay_and_ageing_equal_eager_ones(seed):
    rng = np.random.default_rng(seed)
    rows = blobs(np.eye(5) * 20, 500, seed=seed)
    times = START + rng.exponential(10, 500).cumsum() + rng.normal(0, 5, 500)
    weights, factor = rng.uniform(0.5, 3, 500), [1, 0.95][seed % 2]
    model = ISCA(
        max_radius=1, scale="none", half_life=100, decay_factor=factor, max_cluster_age=150
    ).fit(rows, timestamps=times, sample_weight=weights)
    expected = list(eager_spheres(rows, times, weights, 1, 100, factor, 150))
    assert model.summary().expired_size > 0
    for cluster, (center, weight, size, radius) in zip(
        model.summary().clusters, expected, strict=True
    ):
        assert cluster.center == pytest.approx(center, abs=1e-9)
        assert cluster.weight == pytest.approx(weight, rel=1e-8)
        assert cluster.size == size
        assert cluster.radius == pytest.approx(radius, rel=1e-3, abs=1e-6)


@pytest.mark.parametrize("budget", [1, 7, 200])
def test_mass_mean_and_variance_are_conserved(budget):
    rng = np.random.default_rng(budget)
    rows, weights = rng.lognormal(size=(20_000, 3)), rng.uniform(0, 2, 20_000)
    times = START + np.arange(20_000)
    model = model_of(3, max_clusters=budget, half_life=700, scale="none")
    model.learn(rows, times, weights)
    weights = weights * 0.5 ** ((times[-1] - times) / 700)
    mean = np.average(rows, axis=0, weights=weights)
    shown = model.published
    centers, masses, radii = shown.centers, shown.weights, shown.radii
    assert masses.sum() == pytest.approx(weights.sum(), rel=1e-9)
    assert np.average(centers, axis=0, weights=masses) == pytest.approx(mean, rel=1e-9)
    scatter = masses @ (radii**2 + ((centers - mean) ** 2).mean(axis=1))
    assert scatter == pytest.approx(weights @ ((rows - mean) ** 2).mean(axis=1), rel=1e-5)


def test_radius_follows_the_scale_through_great_changes():
    groups = [center + normal(300, 2, seed) * [0.05, 0.2] for seed, center in enumerate(THREE)]
    summary = ISCA(max_radius=0.3).fit(np.vstack(groups)).summary()
    assert summary.scale == pytest.approx(np.vstack(groups).std(axis=0), rel=0.1)
    radii = [np.sqrt((group.var(axis=0) / np.square(summary.scale)).mean()) for group in groups]
    assert [cluster.radius for cluster in summary.clusters] == pytest.approx(radii, rel=0.02)


@pytest.mark.parametrize("features", [1, 7, 8, 33])
def test_nearest_is_the_least_scaled_distance_over_the_features_present(features):
    rows = normal(2000, features) * np.arange(1, features + 1)
    model = model_of(features, max_clusters=70)
    model.learn(rows)
    rows[::3, 1:3] = np.nan
    ids, centers = model.published.ids, model.published.centers
    expected = np.nanmean(((rows[:, None] - centers) / model.scale) ** 2, axis=2)
    found, found_distances = model.nearest(rows)
    np.testing.assert_array_equal(found, ids[expected.argmin(axis=1)])
    np.testing.assert_allclose(found_distances, np.sqrt(expected.min(axis=1)), rtol=1e-9)


def test_with_a_set_radius_each_event_joins_the_nearest_sphere_within_it_or_starts_one():
    model = model_of(9, max_radius=0.8, scale="none", max_clusters=1000)
    rows, assigned = normal(600, 9), (np.empty(1, np.int64), np.empty(1))
    model.learn(rows[:1])
    for row in rows[1:, None]:
        ids, centers = model.published.ids, model.published.centers
        gaps = np.sqrt(distances(row, centers)[0])
        model.learn(row, assigned=assigned)
        if gaps.min() <= 0.8:
            assert assigned[0][0] == ids[gaps.argmin()]
            assert assigned[1][0] <= gaps.min()
        else:
            assert assigned[0][0] > ids.max()
    assert len(ids) > 64


@numba.njit  # Not cached: the cache would not see a change to the state's layout.
def pair_and_bisection(memory):
    state = open_state(memory)
    return cheapest_pair(state, 0), best_bisection(state, 0)


@pytest.mark.parametrize("seed", range(5))
def test_the_cheapest_pair_and_the_best_bisection_are_those_of_brute_force(seed):
    model = model_of(5, max_radius=99, scale="none")
    model.learn(normal(40, 5, seed))
    state = model._state
    slots = set(range(state.spheres["count"][0]))
    assert 4 < len(slots) <= PARTS

    def scatter(chosen):
        means, weights = state.means[list(chosen), :5], state.weights[list(chosen)]
        return weights @ ((means - np.average(means, axis=0, weights=weights)) ** 2).mean(axis=1)

    (part, other, cost), (side, gain, _) = pair_and_bisection(state.memory)
    assert (part, other) == min(itertools.combinations(slots, 2), key=scatter)
    assert cost == pytest.approx(scatter((part, other)), rel=1e-5)
    sides = [set(s) for n in range(1, len(slots)) for s in itertools.combinations(slots, n)]
    best = min(sides, key=lambda chosen: scatter(chosen) + scatter(slots - chosen))
    assert {slot for slot in slots if side >> slot & 1} in (best, slots - best)
    assert gain == pytest.approx(scatter(slots) - scatter(best) - scatter(slots - best), rel=1e-4)
