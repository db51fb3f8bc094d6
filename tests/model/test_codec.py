"""A model as bytes."""

import copy
import pickle
import struct

import lz4.block
import msgspec
import numpy as np
import pytest
from model.streams import START, THREE, accounted, blobs, error, model_of, normal, settings_of

from flink_isca.errors import StateError
from flink_isca.model import Model, codec
from flink_isca.model.kernels.state import Running
from flink_isca.stored import seal


@pytest.fixture(scope="module")
def varied():
    """A small model that uses every stored array."""
    rows = np.exp(normal(600, 3))
    rows[::7, 1] = np.nan
    anchors = [{"name": "home", "center": [1, 1, 1]}]
    model = model_of(3, max_clusters=8, max_cluster_age=60, anchors=anchors)
    model.learn(rows, START + np.arange(600.0), None, np.arange(600).astype("S"))
    return model


def test_state_is_small_and_stays_bounded():
    model = model_of(8)
    model.learn(normal(5, 8), START + np.arange(5.0))
    assert len(model.to_bytes()) <= 2000
    for day in range(6):
        model.learn(normal(100_000, 8, day) + day, START + 86_400 * day + np.arange(100_000) * 0.8)
        assert len(model.to_bytes()) <= 256_000


@pytest.mark.parametrize("features", [1, 3, 9])
def test_packing_keeps_every_bit_of_an_events_values(features):
    odd = [0.0, -0.0, 0.1, 0.1 + 0.2, -3.27, 1e-6, 1e-7, 5e-324, 2.0**40, 2.0**53 + 2, 1e15, -1e100]
    decimals = [normal(20, 1, places).round(places) * 10.0**places for places in range(9)]
    for value in np.concatenate([odd, *decimals, normal(20, 1).round(2)], axis=None):
        model = model_of(features)
        model.learn(np.array([[*[1.5] * (features - 1), value]]), np.array([-value % 1e9]))
        before, after = model._state, Model.from_bytes(model.to_bytes())._state
        for name in ("means", "parts", "weights", "spheres"):
            assert getattr(after, name)[:1].tobytes() == getattr(before, name)[:1].tobytes()


def test_events_with_few_decimals_take_fewer_bytes():
    short, long = model_of(8), model_of(8)
    short.learn(normal(1000, 8).round(2))
    long.learn(normal(1000, 8))
    assert len(short.to_bytes()) < 0.7 * len(long.to_bytes())


@pytest.mark.parametrize("letters", [1, 2, 3, 16, 17, 200])
def test_ids_of_any_alphabet_and_length_come_back(letters):
    rng, model = np.random.default_rng(0), model_of(2)
    texts = rng.integers(33, 33 + letters, (3000, 12), np.uint8)
    texts[np.arange(12) >= rng.integers(4, 13, (3000, 1))] = 0
    model.learn(normal(3000, 2), ids=texts.view("S12")[:, 0])
    assert Model.from_bytes(model.to_bytes()).summary() == model.summary()


def test_any_changed_or_missing_byte_is_refused(varied):
    data = varied.to_bytes()
    for at in range(len(data)):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :]):
            with pytest.raises(StateError):
                Model.from_bytes(damaged)


def test_a_newer_format_is_named():
    with pytest.raises(StateError, match=r"format 3.*Upgrade"):
        Model.from_bytes(seal(3, b"anything"))


def test_the_order_of_the_stored_numbers_means_nothing(varied):
    stored = codec.FORMAT.decode(varied.to_bytes())
    assert list(stored.numbers) == sorted(stored.numbers)
    stored.numbers = dict(reversed(stored.numbers.items()))
    assert Model.from_bytes(codec.FORMAT.encode(stored)).to_bytes() == varied.to_bytes()


def test_the_vocabulary_outlasts_storing_and_other_settings():
    model = model_of(2)
    model.vocabulary = b"plan"
    assert Model.from_bytes(model.to_bytes(), settings_of(max_clusters=5)).vocabulary == b"plan"


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_forged_bytes_are_refused_or_harmless(varied):
    stored = codec.FORMAT.decode(varied.to_bytes())
    packed = lz4.block.decompress(stored.packed, stored.full_length)
    rng, rows, refused = np.random.default_rng(0), np.exp(normal(300, 3)), 0
    odd = [-1, 0, 1, 9, 2**31, 2**62, np.nan, np.inf, -np.inf, 1e300, -1.0]
    names = list(Running.__annotations__)
    for _ in range(1000):
        numbers, forged = dict(stored.numbers), bytearray(packed)
        for _ in range(rng.integers(1, 4)):
            value = odd[rng.integers(len(odd))]
            if rng.random() < 0.4:
                numbers[names[rng.integers(len(names))]] = value
            else:
                at = rng.integers(len(forged) - 8)
                struct.pack_into("<q" if type(value) is int else "<d", forged, at, value)
        changed = msgspec.structs.replace(stored, numbers=numbers, packed=forged, full_length=0)
        try:
            model = Model.from_bytes(codec.FORMAT.encode(changed))
            events = model.events
            model.learn(rows, START + 600 + np.arange(300.0))
        except StateError:
            refused += 1
            continue
        assert model.summary().events == events + 300
    assert 100 < refused < 966


def test_pickling_and_copying_go_through_the_bytes(varied):
    for twin in (pickle.loads(pickle.dumps(varied)), copy.deepcopy(varied)):
        assert twin.to_bytes() == varied.to_bytes()


def test_another_half_life_keeps_the_clusters_and_their_ids():
    model = model_of(4)
    model.learn(normal(5000, 4), START + np.arange(5000.0))
    successor = Model.from_bytes(model.to_bytes(), settings_of(half_life=10))
    for name in ("ids", "centers", "weights"):
        before, after = getattr(model.published, name), getattr(successor.published, name)
        np.testing.assert_allclose(after, before, atol=1e-9)
    successor.learn(np.zeros((1, 4)), np.array([START + 5009]))
    assert successor.published.weights.sum() == pytest.approx(model.published.weights.sum() / 2 + 1)


@pytest.mark.parametrize(
    ("settings", "count"),
    [
        ({"max_clusters": 3}, 3),
        ({"max_radius": 0.5, "scale": "none"}, 3),
        ({"max_clusters": 300}, 300),
    ],
)
def test_a_model_goes_on_under_another_budget_or_radius(settings, count):
    model = model_of(2)
    model.learn(blobs(THREE, 3000))
    successor = Model.from_bytes(model.to_bytes(), settings_of(**settings))
    successor.learn(blobs(THREE, 3000, seed=1))
    assert len(successor.published.ids) == count
    assert accounted(successor.summary()) == 6000
    assert error(THREE, successor.published.centers) < 0.02**2


def test_anchors_can_be_kept_added_and_dropped():
    first, second, third = ({"name": str(point), "center": point} for point in THREE.tolist())
    model = model_of(2, max_radius=0.3, anchors=[first, second])
    model.learn(blobs(THREE, 900))
    changed = settings_of(max_radius=0.3, anchors=[third, second])
    clusters = Model.from_bytes(model.to_bytes(), changed).summary().clusters
    assert [cluster.anchor for cluster in clusters] == [None, second["name"], third["name"]]
    assert [cluster.id for cluster in clusters[:2]] == [0, 1]
    assert min(cluster.size for cluster in clusters) > 250


def test_a_change_to_cosine_is_refused_with_the_reason(varied):
    with pytest.raises(StateError, match="only directions"):
        Model.from_bytes(varied.to_bytes(), settings_of(scale="cosine"))
