"""What each operation costs, and how that grows. It needs no data."""

import gc
import subprocess
import sys
import time
import uuid
from functools import partial

from method import CENTERS, error, fastest, k_means, print_table

# isort: split
import numpy as np

from flink_isca import ISCA
from flink_isca.model import Model, warm_up

rng = np.random.default_rng(0)


def groups(count, features, chances=None):
    places = rng.normal(0, 3, (CENTERS, features))
    return places[rng.choice(CENTERS, count, p=chances)] + rng.normal(size=(count, features))


def clock(count):
    return 1.7e9 + np.arange(count) / 10


def learned(rows, **settings):
    """Not `fit`, which would also search for every row's label."""
    return ISCA(**settings).partial_fit(rows)


def latencies(learn, rows, times):
    seconds = np.empty(len(rows))
    gc.disable()
    for at in range(len(rows)):
        row, moment = rows[at : at + 1], times[at : at + 1]
        start = time.perf_counter()
        learn(row, moment)
        seconds[at] = time.perf_counter() - start
    gc.enable()
    return "{:.1f}, {:.1f}, {:.0f} us".format(*np.percentile(seconds, [50, 99, 100]) * 1e6)


def unread(model):
    """A model keeps its last reading until it changes, and that would be timed instead."""
    model._reading = None
    return model


def operations():
    rows, times = rng.normal(size=(100_000, 8)), clock(100_000)
    seconds, _ = fastest(lambda: ISCA().partial_fit(rows, timestamps=times).cluster_centers_)
    yield "100,000 rows with timestamps, and the centres", f"{seconds * 1e3:.1f} ms"
    fitted = ISCA()
    spread = latencies(lambda row, moment: fitted.partial_fit(row, timestamps=moment), rows, times)
    yield "One event through `partial_fit`: median, 99%, most", spread
    data = fitted.clear_changes().to_bytes()
    model = Model.from_bytes(data)
    yield "One event through `Model.learn`", latencies(model.learn, rows, times + 10_000)
    model.clear_changes()
    for name, work in {
        "`Model.published`": lambda: unread(model).published,
        "`summary().to_json()`": lambda: unread(model).summary().to_json(),
        "`to_bytes`": model.to_bytes,
        "`from_bytes`": partial(Model.from_bytes, data),
    }.items():
        yield name, f"{min(fastest(work)[0] for _ in range(20)) * 1e6:.0f} us"
    yield "`predict` of 100,000 rows", f"{fastest(partial(fitted.predict, rows))[0] * 1e3:.0f} ms"
    seconds, _ = fastest(partial(fitted.anomaly_causes, rows[:1000]))
    yield "`anomaly_causes` of 1,000 rows", f"{seconds * 1e3:.0f} ms"
    yield "State after 100,000 events", f"{len(fitted.to_bytes()):,} bytes"
    yield (
        "State after five",
        f"{len(ISCA().fit(rows[:5], timestamps=times[:5]).to_bytes()):,} bytes",
    )
    gappy = ISCA().fit(np.where(rng.random(rows.shape) < 0.1, np.nan, rows), timestamps=times)
    yield "State with a tenth of the values missing", f"{len(gappy.to_bytes()):,} bytes"
    named = ISCA().fit(rows, timestamps=times, ids=[uuid.UUID(bytes=rng.bytes(16)) for _ in rows])
    yield "State with UUIDs as ids", f"{len(named.to_bytes()):,} bytes"
    first_fit = [sys.executable, "-c", "import flink_isca; flink_isca.ISCA().fit([[1]]).summary()"]
    seconds, _ = fastest(partial(subprocess.check_call, first_fit), budget=2)
    yield "A new process: import, first fit and summary", f"{seconds:.2f} s"


def growth():
    shapes = [(200, 5), (200, 10), (200, 20), (200, 50), (200, 1536), (1000, 8), (10_000, 8)]
    for clusters, features in shapes:
        rows = rng.normal(size=(50 * clusters, features))
        seconds, _ = fastest(partial(learned, rows, max_clusters=clusters))
        each = seconds / len(rows) * 1e9
        yield f"{clusters:,}", f"{features:,}", f"{each:,.0f}", f"{each / clusters / features:.2f}"


def hard_streams():
    count = 300_000
    streams = {
        "Long tail: 90% of events in 20% of groups": groups(
            count, 8, np.repeat([0.9 / 20, 0.1 / 80], [20, 80])
        ),
        "Groups that jump every 100,000 events": np.vstack([groups(100_000, 8) for _ in range(3)]),
        "Every event far from all before": rng.normal(size=(count, 8))
        + 1e3 * np.arange(count)[:, None],
    }
    for name, rows in streams.items():
        seconds, model = fastest(partial(learned, rows, max_clusters=CENTERS, scale="none"))
        ratio = error(rows, model.cluster_centers_) / error(rows, k_means(rows, restarts=1))
        yield name, f"{ratio:.3f}", f"{count / seconds:,.0f}"


if __name__ == "__main__":
    warm_up()
    print_table(["200 clusters, 8 features, defaults", "Cost"], *operations())
    print_table(["Clusters", "Features", "ns an event", "per cluster and feature"], *growth())
    print_table(["Stream", "Error", "Rows/s"], *hard_streams())
