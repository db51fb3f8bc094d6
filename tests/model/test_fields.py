"""Categories, arrays and sparse rows, through the library."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_clustering, parametrize_with_checks

from flink_isca import ISCA
from flink_isca.errors import InputError, SettingsError
from flink_isca.model.summary import Summary
from flink_isca.publish.message_size import largest_summary
from flink_isca.settings import Settings, load

RANDOM = np.random.default_rng(0)
KINDS = RANDOM.integers(3, size=900)
COLUMNS = {
    "spend": RANDOM.normal(50, 1, 900).tolist(),
    "plan": np.array(["free", "team", "pro"])[KINDS].tolist(),
    "taste": (np.eye(3)[KINDS] + RANDOM.normal(0, 0.05, (900, 3))).tolist(),
}
FRAME = pl.DataFrame(COLUMNS)
# Ids are never reused, so they need not be 0, 1, 2..., and they depend on the rows' order.
RULED_OUT = dict.fromkeys(
    [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")],
    "repeated rows give other ids than weighted ones",
)


def shares(summary, name):
    """Of each value of a category, over all events."""
    (field,) = (field for field in summary.fields if field.name == name)
    mean = sum(cluster.share * np.array(cluster.center) for cluster in summary.clusters)
    return {value: mean[column] for value, column in field.values.items()}


@parametrize_with_checks([ISCA()], expected_failed_checks=lambda _: RULED_OUT, xfail_strict=True)
@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks_pass(estimator, check):
    check(estimator)


def test_only_the_numbering_of_ids_fails_scikit_learns_check_of_a_clusterer():
    class Renumbered(ISCA):
        def fit(self, X, y=None):
            self.labels_ = np.unique(super().fit(X).labels_, return_inverse=True)[1]
            return self

    check_clustering("ISCA", Renumbered(max_clusters=3))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_text_and_list_columns_give_the_same_model_from_any_frame(frame):
    model = ISCA(max_clusters=3).fit(frame(COLUMNS))
    assert model.to_bytes() == ISCA(max_clusters=3).fit(FRAME).to_bytes()
    assert len(set(zip(model.labels_, KINDS, strict=True))) == len(set(model.labels_)) == 3
    assert list(model.feature_names_in_) == list(COLUMNS)
    assert [field.kind for field in model.summary().fields] == ["number", "category", "array"]


def test_batches_and_restores_change_no_bit():
    rows = FRAME.with_columns(plan=pl.Series(RANDOM.zipf(1.3, 900)).cast(pl.String) + "x")
    rows = pl.concat([rows, rows.with_columns(plan=pl.lit("late"))])
    parted = ISCA(max_clusters=20)
    for part in rows.iter_slices(77):
        parted = ISCA.from_bytes(parted.partial_fit(part).to_bytes())
    assert parted.to_bytes() == ISCA(max_clusters=20).fit(rows).to_bytes()
    assert shares(parted.summary(), "plan")["late"] == pytest.approx(0.5, abs=0.02)


def test_a_category_counts_as_much_as_one_number_however_many_values_it_has():
    def variance(column):
        return ISCA(max_clusters=1).fit(pl.DataFrame({"x": column})).summary().rmse ** 2

    for count in (2, 20):
        values = RANDOM.integers(count, size=3000).astype(str)
        assert variance(np.char.add("v", values)) == pytest.approx(1, rel=0.15)


def test_a_category_with_endless_values_costs_bounded_state():
    ids = pl.int_range(200_000, eager=True)
    rows = pl.DataFrame({"user": "u" + ids.cast(pl.String), "spend": ids % 7})
    model = ISCA(max_clusters=20).fit(rows)
    assert len(model.summary().features) == 26
    assert len(model.to_bytes()) < 60_000


def test_an_absent_or_new_value_is_predicted_by_the_other_fields():
    model = ISCA(max_clusters=3).fit(FRAME)
    for plan in (None, "enterprise"):
        changed = FRAME.with_columns(plan=pl.lit(plan, pl.String))
        assert model.predict(changed).tolist() == model.labels_.tolist()


def test_models_that_met_other_values_merge():
    first, second = (ISCA().fit(FRAME.filter(pl.col("plan") != plan)) for plan in ("free", "pro"))
    counts = np.bincount(KINDS) * [1, 2, 1]
    expected = dict(zip(["free", "team", "pro"], counts / counts.sum(), strict=True))
    assert shares(first.merge(second).summary(), "plan") == pytest.approx(expected, abs=1e-4)


def test_an_anchor_names_a_categorys_value():
    anchors = [{"name": "teams", "center": {"spend": 50, "plan=team": 1}, "radius": 1}]
    summary = ISCA(anchors=anchors).fit(FRAME.drop("taste")).summary()
    assert summary.clusters[0].size > 0.8 * np.count_nonzero(KINDS == 1)
    with pytest.raises(SettingsError, match="plam=team"):
        ISCA(anchors=[{"name": "a", "center": {"spend": 1, "plam=team": 1}}]).fit(FRAME)


@pytest.mark.parametrize(
    ("column", "message"),
    [(["1", "2", "two"], "numbers in column 'x'"), ([[1.0], [1.0, 2.0]], r"lengths \[1, 2\]")],
)
def test_a_faulty_column_is_named(column, message):
    with pytest.raises(InputError, match=message):
        ISCA().fit(pl.DataFrame({"x": column}))


def test_a_sparse_matrix_gives_what_its_dense_twin_gives(monkeypatch):
    monkeypatch.setattr("flink_isca.model.tables._DENSE_VALUES", 1000)
    rows = sparse.random(500, 30, 0.1, "coo", random_state=0)
    model, twin = ISCA(max_clusters=9).fit(rows), ISCA(max_clusters=9).fit(rows.toarray())
    assert (model.to_bytes(), model.labels_.tolist()) == (twin.to_bytes(), twin.labels_.tolist())
    with pytest.raises(InputError, match="16,384"):
        ISCA().fit(sparse.csr_matrix((1, 10**6)))


def test_a_frame_with_text_goes_through_a_pipeline_and_a_search():
    scaled = [("spend", StandardScaler(), ["spend"])]
    steps = ColumnTransformer(scaled, remainder="passthrough").set_output(transform="pandas")
    search = GridSearchCV(make_pipeline(steps, ISCA()), {"isca__max_clusters": [1, 3]}, cv=2)
    assert search.fit(pd.DataFrame(COLUMNS)).best_params_ == {"isca__max_clusters": 3}


@pytest.mark.parametrize("length", [384, 1536])
def test_a_summary_of_embeddings_fits_a_kafka_record_and_comes_back_the_same(length):
    vectors = RANDOM.normal(size=(260, length))
    rows = pl.DataFrame({"spend": vectors[:, 0], "embedding": vectors.tolist()})
    rows = rows.with_columns(embedding=pl.when(pl.col("spend") < 2).then("embedding"))
    model = ISCA().fit(rows)
    summary = model.summary()
    record, back = summary.to_record(), Summary.from_json(summary.to_record())
    assert back.clusters == summary.clusters
    for exact, shown in [
        (model.cluster_centers_, [cluster.center for cluster in back.clusters]),
        ([each.center for each in summary.segments], [each.center for each in back.segments]),
    ]:
        np.testing.assert_allclose(shown, exact, atol=0.04)
    settings = load(overrides={"input.features": "v", "input.arrays": [f"v:{length}"]})
    assert len(record) < largest_summary(settings, settings.input.clustered, True) < 987_000


def test_a_summary_of_categories_stays_within_its_bound():
    values = [f'{number:"<200}' for number in RANDOM.integers(30, size=900)]
    summary = ISCA().fit(FRAME.with_columns(plan=pl.Series(values))).summary()
    assert len(summary.to_record()) < largest_summary(Settings(), summary.fields, False)
