"""Error, purity and speed in one pass, beside the peers."""

import argparse
from functools import partial
from pathlib import Path

from method import CENTERS, error, fastest, k_means, mean, print_table, purity, read_sets, run_river

# isort: split
import numpy as np
from betula_cluster import Betula
from sklearn.cluster import Birch, KMeans, MiniBatchKMeans

from flink_isca import ISCA
from flink_isca.model import warm_up

CHUNK = 1000
# River learns a row at a time in Python, so it gets only the start of each set.
RIVER_ROWS = 3000


def stream(model, rows):
    for start in range(0, len(rows), CHUNK):
        model.partial_fit(rows[start : start + CHUNK])
    return model


def isca(rows):
    return stream(ISCA(max_clusters=CENTERS, scale="none"), rows).cluster_centers_


def betula(rows, leaves):
    model = Betula(CENTERS, max_leaves=leaves, method="kmeans", feature="spherical")
    stream(model, rows).partial_fit()
    return model.cluster_centers_


def mini_batch(rows):
    return stream(MiniBatchKMeans(CENTERS, random_state=0), rows).cluster_centers_


def birch(rows):
    leaves = stream(Birch(threshold=radius_for(rows), n_clusters=None), rows).subcluster_centers_
    return within_budget(leaves)


def radius_for(rows):
    """Birch and River need a radius. They get a quarter of a deviation for each feature."""
    return 0.25 * rows.shape[1] ** 0.5


def within_budget(centers, weights=None):
    if len(centers) <= CENTERS:
        return np.asarray(centers)
    return (
        KMeans(CENTERS, n_init=1, random_state=0)
        .fit(centers, sample_weight=weights)
        .cluster_centers_
    )


def river(python, name, rows):
    seconds, centers, weights = run_river(python, name, rows, radius_for(rows))
    return seconds, within_budget(centers, weights)


LEARNERS = {
    "ISCA": isca,
    "betula-200": partial(betula, leaves=200),
    "betula-2000": partial(betula, leaves=2000),
    "MiniBatchKMeans": mini_batch,
    "Birch": birch,
}


def compare(sets, runners):
    """Print a table of each runner's means over the sets, and one of each set."""
    results = {name: [] for name in runners}
    offline = []
    for rows, labels in sets.values():
        reference = k_means(rows, restarts=3 if len(rows) <= 100_000 else 1)
        least = error(rows, reference)
        offline.append(purity(rows, labels, reference))
        for name, run in runners.items():
            seconds, centers = run(rows)
            figures = (
                error(rows, centers) / least,
                purity(rows, labels, centers),
                len(rows) / seconds,
            )
            results[name].append(figures)
    totals = [["offline KMeans", "1", "1", f"{mean(offline):.3f}", ""]]
    for name, figures in results.items():
        errors, purities, rates = zip(*figures, strict=True)
        shown = (f"{value:.3f}" for value in (mean(errors), max(errors), mean(purities)))
        totals.append([name, *shown, f"{mean(rates):,.0f}"])
    print_table(["", "Error", "Worst set", "Purity", "Rows/s"], *totals)
    print_table(
        ["Error, rows/s", *results],
        *(
            [
                name,
                *(
                    f"{figures[at][0]:.3f}, {figures[at][2] / 1e6:.3g}M"
                    for figures in results.values()
                ),
            ]
            for at, name in enumerate(sets)
        ),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data", type=Path, nargs="+", help="folders of Parquet files with a `label`"
    )
    parser.add_argument("--peers", nargs="*", choices=list(LEARNERS)[1:], default=list(LEARNERS))
    parser.add_argument("--river", metavar="PYTHON", help="a Python that has River installed")
    arguments = parser.parse_args()
    sets = {name: own for folder in arguments.data for name, own in read_sets(folder).items()}
    warm_up()
    runners = {
        name: lambda rows, name=name: fastest(partial(LEARNERS[name], rows))
        for name in ("ISCA", *arguments.peers)
    }
    compare(sets, runners)
    if arguments.river:
        print(f"The first {RIVER_ROWS:,} rows of each set:\n")
        starts = {
            name: (rows[:RIVER_ROWS], labels[:RIVER_ROWS]) for name, (rows, labels) in sets.items()
        }
        rivers = {name: partial(river, arguments.river, name) for name in ("DBSTREAM", "DenStream")}
        compare(starts, {"ISCA": runners["ISCA"]} | rivers)


if __name__ == "__main__":
    main()
