"""What a key remembered of its messages in earlier versions of its state, as it does today."""

from typing import Any

from flink_isca.stored import named


def from_version_1(observer: list[Any]) -> dict[str, Any]:
    """Version 1 stored every struct as a list of its fields."""
    time, newcomers, glance_at, segmenter, traffic, clusters, segments, alerts = observer
    watch = named(alerts, "segments anchors new_groups newest_ids clusters groups limits")
    for kind in ("segments", "anchors"):
        watch[kind] = {
            number: named(fall, "usual_share basis observed expected alert")
            for number, fall in watch[kind].items()
        }
    watch["new_groups"] = [named(group, "alert center gap") for group in watch["new_groups"]]
    return {
        "time": time,
        "newcomers": newcomers,
        "glance_at": glance_at,
        "segmenter": named(segmenter, "ids seeds next_id error unexamined"),
        "traffic": named(traffic, "uncounted ids counts all_arrived all_recent all_usual"),
        "cluster_history": named(clusters, "ids centers moves"),
        "segment_history": named(segments, "ids centers moves"),
        "watch": watch,
    }
