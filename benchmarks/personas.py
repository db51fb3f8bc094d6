"""How well the segments agree with known groups, beside other ways of finding groups.

python benchmarks/personas.py FOLDER... [--orders N] [--no-peers]

Every Parquet file in the folders is a set: numeric features, and the known groups in `label`. Those
named `shape_*` are the drawn shapes, and the others the real sets. The figure is the adjusted
mutual information on up to 5,000 random rows, with default settings and no hint of k.
"""

import argparse
import collections
import statistics
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.cluster import HDBSCAN, KMeans
from sklearn.metrics import adjusted_mutual_info_score, silhouette_score
from sklearn.preprocessing import scale

from flink_isca import ISCA
from flink_isca.analysis import assign
from flink_isca.decode.events import Events
from flink_isca.publish.key_operator import KeyOperator
from flink_isca.settings import load

SAMPLE = 5000
NO_GROUPS = ("electricity", "online_shoppers")  # Their labels are outcomes.


def library(rows, sample, k):
    return assign(ISCA().fit(rows).summary(), sample)["segment"]


def stream(rows, sample, k):
    """The last message of the logic that the job and `summarize` share."""
    features = [f"feature_{column}" for column in range(rows.shape[1])]
    operator = KeyOperator(load(overrides={"input.features": features}))
    table = np.column_stack([np.tile([0, np.nan, 1], (len(rows), 1)), rows])
    events = Events(["key"], np.zeros(len(rows), np.int32), table, None)
    *_, (_, last) = *operator.on_events(events), *operator.on_end()
    return assign(last, sample)["segment"]


def kmeans_told_k(rows, sample, k):
    return KMeans(k, n_init=10, random_state=0).fit_predict(scale(sample))


def kmeans_by_silhouette(rows, sample, k):
    points = scale(sample)
    tried = (KMeans(count, random_state=0).fit_predict(points) for count in range(2, 25))
    return max(
        tried, key=lambda found: silhouette_score(points, found, sample_size=2000, random_state=0)
    )


def hdbscan(rows, sample, k):
    return HDBSCAN(max(len(sample) // 100, 5), copy=True).fit_predict(scale(sample))


def agreements(path, orders, peers):
    """For each method, a figure for each order of the rows. The first order is the file's."""
    frame = pl.read_parquet(path)
    rows, labels = frame.drop("label").to_numpy().astype(float), frame["label"].to_numpy()
    chosen = np.random.default_rng(0).permutation(len(rows))[:SAMPLE]
    shuffles = (np.random.default_rng(seed).permutation(rows) for seed in range(1, orders))
    every, k = [rows, *shuffles], len(set(labels))
    return {
        method.__name__: [
            adjusted_mutual_info_score(labels[chosen], method(ordered, rows[chosen], k))
            for ordered in (every[:1] if method in peers else every)
        ]
        for method in (library, stream, *peers)
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--orders", type=int, default=3)
    parser.add_argument("--no-peers", action="store_true")
    given = parser.parse_args()
    peers = [] if given.no_peers else [kmeans_told_k, kmeans_by_silhouette, hdbscan]
    families = collections.defaultdict(list)
    print(f"{'':24}", *(f"{each.__name__:>20}" for each in (library, stream, *peers)))
    for path in sorted(path for folder in given.folders for path in folder.glob("*.parquet")):
        if path.stem not in NO_GROUPS:
            found = agreements(path, given.orders, peers)
            families["shapes" if path.stem.startswith("shape_") else "real sets"].append(found)
            print(f"{path.stem:24}", *(f"{statistics.mean(each):20.3f}" for each in found.values()))
    for family, sets in families.items():
        print(f"\nThe mean of {len(sets)} {family}, and that for each order")
        for method in sets[0]:
            by_order = np.mean([found[method] for found in sets], axis=0)
            print(f"  {method:22} {by_order.mean():.3f}  ", *(f"{each:.3f}" for each in by_order))


if __name__ == "__main__":
    main()
