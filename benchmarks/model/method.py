"""What the model's benchmarks share: the data, the error, and one thread for everyone.

Import it before NumPy, which reads the number of threads as it loads.
"""

import hashlib
import json
import os
import statistics
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

for _pool in ("OMP", "OPENBLAS", "MKL", "RAYON"):
    os.environ[f"{_pool}_NUM_THREADS"] = "1"

import numpy as np  # noqa: E402
import platformdirs  # noqa: E402
import pyarrow.parquet  # noqa: E402
from sklearn.cluster import KMeans  # noqa: E402
from sklearn.metrics import pairwise_distances_argmin_min  # noqa: E402
from sklearn.preprocessing import scale  # noqa: E402

warnings.simplefilter("ignore")

CENTERS = 100
mean = statistics.geometric_mean


def read_sets(folder: Path, z_scored: bool = True) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """The rows and the labels of each Parquet file, in file order."""
    sets = {}
    for path in sorted(folder.glob("*.parquet")):
        frame = pyarrow.parquet.read_table(path).to_pandas()
        labels = frame.pop("label").factorize()[0]
        rows = frame.to_numpy(float)
        sets[path.stem] = np.ascontiguousarray(scale(rows) if z_scored else rows), labels
    if not sets:
        raise SystemExit(f"Expected Parquet files with a `label` column in {folder}")
    return sets


def error(rows: np.ndarray, centers: np.ndarray) -> float:
    """The mean squared distance to the nearest centre."""
    return float((pairwise_distances_argmin_min(rows, centers)[1] ** 2).mean())


def purity(rows: np.ndarray, labels: np.ndarray, centers: np.ndarray) -> float:
    """The share of rows that have the commonest label of their nearest centre."""
    counts = np.zeros((len(centers), labels.max() + 1))
    np.add.at(counts, (pairwise_distances_argmin_min(rows, centers)[0], labels), 1)
    return float(counts.max(axis=1).sum() / len(rows))


def k_means(rows: np.ndarray, restarts: int, weights: np.ndarray | None = None) -> np.ndarray:
    """The reference centres. They take longer than all the rest, so they are kept on disk."""
    key = hashlib.sha256(rows.tobytes() + repr((restarts, weights is None)).encode()).hexdigest()
    path = platformdirs.user_cache_path("flink-isca-benchmarks", ensure_exists=True) / f"{key}.npy"
    if not path.exists():
        model = KMeans(CENTERS, n_init=restarts, random_state=0).fit(rows, sample_weight=weights)
        np.save(path, model.cluster_centers_)
    return np.load(path)


def fastest(work: Callable[[], object], budget: float = 0.5) -> tuple[float, object]:
    """The least seconds among up to five runs that begin within the budget, and the result."""
    seconds: list[float] = []
    while len(seconds) < 5 and sum(seconds) < budget:
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def run_river(python: str, name: str, rows: np.ndarray, *options: object) -> list:
    """It runs in its own environment, since PyFlink's NumPy would hold it to an old release."""
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder, "rows.npy"), rows)
        script = Path(__file__).with_name("river_peer.py")
        return json.loads(subprocess.check_output([python, script, name, path, *map(str, options)]))


def print_table(*rows: list[str]) -> None:
    """As Markdown, with the first row as its head."""
    for row in (rows[0], ["---"] * len(rows[0]), *rows[1:]):
        print("|", " | ".join(row), "|", flush=True)
    print()
