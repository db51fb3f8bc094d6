"""Models that release 0.1.0 stored open whole, and go on as they would have."""

import json
from pathlib import Path

import numpy as np
import pytest
from model.streams import THREE, blobs, error, settings_of

from flink_isca import ISCA
from flink_isca.errors import StateError
from flink_isca.model import Model

RELEASED = Path(__file__).parents[1] / "released/0.1.0"
CASES = json.loads((RELEASED / "models.json").read_text())


def stored(name):
    return (RELEASED / f"{name}.isca").read_bytes()


def shown(model):
    summary = model.summary()
    clusters = [[cluster.id, cluster.size, cluster.center] for cluster in summary.clusters]
    return {"events": summary.events, "clusters": clusters}


def continued(model, name):
    model.learn(np.array(CASES[name]["rows"], float), np.array(CASES[name]["times"]))
    return model


@pytest.mark.parametrize("name", ["plain", "cosine"])
def test_a_released_model_goes_on_bit_for_bit(name):
    model = Model.from_bytes(stored(name))
    assert shown(model) == CASES[name]["stored"]
    assert shown(continued(Model.from_bytes(model.to_bytes()), name)) == CASES[name]["after"]


def test_a_released_model_with_gaps_opens_whole_and_keeps_its_clusters():
    """Events with missing values are placed by another rule now, so a few go next door."""
    model = Model.from_bytes(stored("gaps"))
    assert shown(model) == CASES["gaps"]["stored"]
    ids, sizes, centers = zip(*CASES["gaps"]["after"]["clusters"], strict=True)
    after = continued(model, "gaps").published
    assert after.ids.tolist() == list(ids)
    assert after.sizes.sum() == sum(sizes)
    np.testing.assert_allclose(after.centers, centers, rtol=0.02)


@pytest.mark.parametrize(("chosen", "scale"), [("auto", "std"), ("none", "none")])
def test_a_resumed_model_keeps_its_kind_of_scale_until_another_is_set(chosen, scale):
    model = Model.from_bytes(stored("plain"), settings_of(scale=chosen))
    assert model.settings == settings_of(scale=scale)
    model.expire_all()
    resumed = Model.from_bytes(model.to_bytes(), settings_of())
    assert resumed.settings.scale == ("std" if chosen == "auto" else "auto")
    assert (
        Model.from_bytes(stored("plain"), settings_of(), keep_scale=False).settings == settings_of()
    )


def test_a_released_model_keeps_its_settings_and_anchors():
    model = ISCA.from_bytes(stored("anchored"))
    summary, settings = model.summary(), model.get_params()
    assert (summary.events, summary.features) == (600, ["dwell", "cart_rate"])
    assert [cluster.anchor for cluster in summary.clusters] == ["home", None, None]
    assert error(THREE, model.cluster_centers_) < 0.02**2
    assert (settings["max_radius"], settings["half_life"], settings["scale"]) == (0.3, "7h", "std")
    assert len(model.partial_fit(blobs(THREE, 100)).cluster_centers_) == 3


def test_any_changed_or_missing_byte_of_a_released_model_is_refused():
    data = stored("anchored")
    for at in range(len(data)):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :]):
            with pytest.raises(StateError):
                Model.from_bytes(damaged)
