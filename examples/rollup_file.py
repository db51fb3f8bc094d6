"""Roll a raw log up to one row for each user, so that clusters are kinds of user.

    python examples/rollup_file.py log.jsonl users.parquet
    flink-isca summarize users.parquet --id user

A line of the log: {"user": "u1", "time": "2027-01-02 10:00:00", "action": "view", "seconds": 12}
"""

import sys

import polars as pl


def per_user(log: pl.LazyFrame) -> pl.LazyFrame:
    action = pl.col("action")
    users = log.group_by("user").agg(
        actions=pl.len(),
        mean_seconds=pl.col("seconds").mean(),
        cart_share=(action == "cart").mean(),
        buy_share=(action == "buy").mean(),
    )
    return users.sort("user")  # the order of rows shapes the clusters, so make it repeatable


if __name__ == "__main__":
    source, target = sys.argv[1:]
    fields = {"user": pl.String, "action": pl.String, "seconds": pl.Float64}
    per_user(pl.scan_ndjson(source, schema=fields)).sink_parquet(target)
