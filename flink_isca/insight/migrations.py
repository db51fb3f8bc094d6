"""What a key remembered of its segments and alerts in earlier versions, as it does today."""

import math
from typing import Any

import numpy as np

from flink_isca.insight.landmarks import landmark_rows, rows_of
from flink_isca.insight.shares import anchor_column
from flink_isca.insight.tables import packed
from flink_isca.insight.traffic import Flow, Traffic
from flink_isca.stored import named


def from_version_1(observer: list[Any]) -> dict[str, Any]:
    """Version 1 stored every struct as a list, and knew a segment by one point.

    Those points become the landmarks. They have no scale, so the first thing that the key does is
    a review, which keeps their borders.
    """
    time, newcomers, _, segmenter, traffic, clusters, segments, watch = observer
    ids, seeds, next_id = segmenter[:3]
    falls, anchor_falls, new_groups, newest_ids, watched, groups, _ = watch
    falls |= {anchor_column(cluster): fall for cluster, fall in anchor_falls.items()}
    # A fall is its usual share, three sums and its alert, if it has one. A new group is its alert,
    # its centre and its gap.
    raised = {column: fall for column, fall in falls.items() if fall[4]}
    alerts = [fall[4] for fall in raised.values()] + [each[0] for each in new_groups]
    reviews = {
        "review_at": 0,
        "newcomers": newcomers,
        "lineage": {"next_id": next_id},
        "told": {"ids": ids, "next_id": next_id},
        "drift": {
            "time": -math.inf if time is None else time,
            "clusters": _history(*clusters),
            "segments": _history(*segments),
        },
    }
    state = {
        "check_at": 0,
        "reviews": reviews,
        "alerts": {
            "log": {"in_force": sorted(alerts, key=lambda alert: alert["events"])},
            "unwatched": {column: fall[0] for column, fall in raised.items()},
            "new_groups": {
                "places": [named(each[1:], "center gap") for each in new_groups],
                "newest_clusters": newest_ids,
            },
        },
    }
    if ids:
        flow = _flow(
            traffic, np.frombuffer(watched, np.int64), np.frombuffer(groups, np.int64), len(ids)
        )
        sizes = flow.arrived + flow.recent + flow.usual + 1
        rows = landmark_rows(np.arange(-len(ids), 0), np.array(ids), sizes, sizes / sizes.sum())
        homes = np.frombuffer(seeds).reshape(len(ids), -1)
        reviews["lineage"]["personas"] = {
            number: {"home": home.tobytes()} for number, home in zip(ids, homes, strict=True)
        }
        reviews["landmarks"] = {"rows": rows, "centers": packed(homes, np.float32, homes[0])}
        state["traffic"] = {"counts": Traffic.of(flow).counts}
    return state


def _history(ids: bytes, centers: bytes, moves: bytes) -> dict[str, bytes]:
    if not ids:
        return {}
    rows = np.frombuffer(moves, np.float32).reshape(-1, len(centers) // len(ids))
    return {"ids": ids, "moves": packed(rows.astype(float), np.float16)}


def _flow(traffic: list[Any], watched: np.ndarray, groups: np.ndarray, count: int) -> Flow:
    """Events were counted by cluster. Groups beyond the segments were the anchors."""
    uncounted, ids, counts = traffic[:3]
    watched, groups = watched[groups < count], np.append(groups[groups < count], count)
    owners = groups[rows_of(watched, np.frombuffer(ids, np.int64).copy())]
    columns = [
        np.bincount(owners, each, count + 1) for each in np.frombuffer(counts).reshape(-1, 3).T
    ]
    joined = groups[rows_of(watched, np.frombuffer(uncounted, np.int64).copy())]
    columns[0] = columns[0] + np.bincount(joined, minlength=count + 1)
    return Flow(*np.array([*columns, 0 * columns[0]])[:, :count])
