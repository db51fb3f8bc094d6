"""Error on events before they are learned, over that of a KMeans refitted for each chunk."""

import argparse
from pathlib import Path

from method import CENTERS, error, k_means, mean, print_table, read_sets

# isort: split
import numpy as np
from sklearn.cluster import MiniBatchKMeans

from flink_isca import ISCA

CHUNK, HALF_LIFE, WINDOW, MOST_ROWS = 500, 2000, 12_000, 30_000
# A chunk of repeated rows can have no error at all.
FLOOR = 1e-6


def generated_sets():
    rng, count = np.random.default_rng(7), 30_000
    noise, groups = rng.normal(size=(count, 6)), rng.integers(20, size=count)
    places = rng.normal(0, 4, (5, 20, 6))
    progress = np.linspace(0, 1, count, endpoint=False)
    return {
        "moving groups": places[0, groups] + progress[:, None] * places[1, groups] + noise,
        "jumping groups": places[(progress * 5).astype(int), groups] + noise,
    }


def ratios(rows):
    """The figure for ISCA, and for MiniBatchKMeans."""
    ours = ISCA(max_clusters=CENTERS, scale="none", half_life=HALF_LIFE, max_cluster_age="off")
    peer, scores = MiniBatchKMeans(CENTERS, random_state=0), []
    for start in range(0, len(rows), CHUNK):
        chunk = rows[start : start + CHUNK]
        if start >= 2 * CHUNK:
            past = rows[max(0, start - WINDOW) : start]
            weights = 0.5 ** (np.arange(len(past))[::-1] / HALF_LIFE)
            rivals = k_means(past, 1, weights), ours.cluster_centers_, peer.cluster_centers_
            least, *errors = (error(chunk, centers) + FLOOR for centers in rivals)
            scores.append(np.divide(errors, least))
        ours.partial_fit(chunk, timestamps=start + np.arange(len(chunk)))
        peer.partial_fit(chunk)
    return [mean(column) for column in zip(*scores, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of Parquet files with a `label` column")
    sets = {
        name: rows[:MOST_ROWS] for name, (rows, _) in read_sets(parser.parse_args().data).items()
    }
    results = {name: ratios(rows) for name, rows in (sets | generated_sets()).items()}
    results["geometric mean"] = [mean(column) for column in zip(*results.values(), strict=True)]
    print_table(
        ["", "ISCA", "MiniBatchKMeans"],
        *([name, *(f"{ratio:.3f}" for ratio in pair)] for name, pair in results.items()),
    )


if __name__ == "__main__":
    main()
