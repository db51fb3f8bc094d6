"""Estimate an A/B test's outcome from segment shares, before the outcome is known.

    python examples/ab_estimate.py

Purchases come days after a visit, but each segment's purchase rate is known from history. So an
arm's rate is about the sum of share x rate over the segments. That holds if the variant moves
visitors between segments and leaves each segment's own rate alone. The visits here are generated.
"""

import numpy as np
import polars as pl

from flink_isca import ISCA
from flink_isca.analysis import assign

FEATURES = ["dwell_s", "pages", "basket_eur"]
KINDS = np.array([[45, 4, 8], [180, 28, 25], [320, 11, 140]])  # browsers, hunters, buyers
PURCHASE_RATES = np.array([0.01, 0.08, 0.40])
random = np.random.default_rng(0)


def visits(count, shares):
    kinds = random.choice(len(KINDS), count, p=shares)
    table = pl.DataFrame(KINDS[kinds] * random.normal(1, 0.12, (count, 3)), FEATURES)
    return table, random.random(count) < PURCHASE_RATES[kinds]


history, bought = visits(200_000, [0.60, 0.28, 0.12])
personas = ISCA().fit(history).summary()
rates = assign(personas, history).with_columns(rate=bought).group_by("segment").agg(pl.mean("rate"))

for arm, shares in {"A": [0.60, 0.28, 0.12], "B": [0.52, 0.32, 0.16]}.items():
    events, bought_later = visits(50_000, shares)
    # In production this is the job's newest message for the key `arm`, with no events at hand.
    clusters = ISCA().fit(events).summary().clusters
    found = assign(personas, [cluster.center for cluster in clusters])
    found = found.with_columns(share=pl.Series([cluster.share for cluster in clusters]))
    estimate = found.join(rates, "segment").select(pl.col("share").dot("rate")).item()
    print(f"arm {arm}: estimated {estimate:.2%}, observed later {bought_later.mean():.2%}")
