"""Train LightGBM on 500 weighted points and on all rows, and compare.

    pip install 'flink-isca[analysis]' lightgbm
    python examples/training_set.py online_shoppers_intention.csv Revenue

It takes any CSV or Parquet file with numeric columns and a column of classes. The one above is
the Online Shoppers Purchasing Intention set by Sakar and Kastro, from the UCI repository.
"""

import sys
import time

import numpy as np
import polars as pl
from lightgbm import LGBMClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

from flink_isca.analysis import summarize_classes, training_set

POINTS = 500
# Random thresholds stop the trees from learning the gaps between the centres.
LIGHTGBM = {
    "extra_trees": True,
    "min_child_samples": 5,
    "learning_rate": 0.05,
    "n_jobs": 1,
    "verbose": -1,
}


def timed(work, *arguments, **options):
    start = time.perf_counter()
    return work(*arguments, **options), time.perf_counter() - start


def main(file, target):
    is_parquet = file.endswith(".parquet")
    table = pl.read_parquet(file) if is_parquet else pl.read_csv(file, infer_schema_length=None)
    X, y = table.drop(target).select(pl.selectors.numeric()).to_numpy(), table[target].to_numpy()
    classes, counts = np.unique(y, return_counts=True)
    y = y != classes[counts.argmax()]  # the commonest class against the rest
    X, X_test, y, y_test = train_test_split(X, y, stratify=y, random_state=0)

    summarize_classes(X[:1], y[:1])  # load the compiled code before the clock starts
    summaries, summarising = timed(summarize_classes, X, y, POINTS)
    points = training_set(summaries)
    sample = np.random.default_rng(0).permutation(len(X))[:POINTS]

    print(f"{'trained on':22} {'AUC':>6} {'training':>9}")
    for name, (rows, labels, weights) in {
        f"all {len(X):,} rows": (X, y, None),
        f"{len(points.X)} weighted points": points,
        f"{len(sample)} random rows": (X[sample], y[sample], None),
    }.items():
        # Weights of about 1 keep LightGBM's limits on a leaf meaningful.
        weights = None if weights is None else weights / weights.mean()
        model = LGBMClassifier(**LIGHTGBM)
        _, seconds = timed(model.fit, rows, labels, sample_weight=weights)
        auc = roc_auc_score(y_test, model.booster_.predict(X_test))
        print(f"{name:22} {auc:6.4f} {seconds:7.2f} s")
    print(f"Summarising took {summarising:.2f} s.")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
