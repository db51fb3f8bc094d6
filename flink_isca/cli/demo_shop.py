"""Generated shop visits, in which one group drifts and another appears."""

from collections.abc import Iterator
from datetime import UTC, datetime

import msgspec
import numpy as np

FEATURES = ("dwell_s", "pages", "cart_rate", "basket_eur")
REGIONS = ("eu", "us")
DRIFT_SECONDS = 10.0, 70.0
BOTS_FROM_SECONDS = 20.0

_BROWSERS = np.array([45, 4, 0.05, 8])
_BUYERS = np.array([320, 11, 0.70, 140])
_HUNTERS, _HUNTERS_LATER = np.array([180, 28, 0.20, 25]), np.array([150, 22, 0.55, 60])
_BOTS = np.array([6, 60, 0.01, 1])
_SPREAD = 0.05  # of each value


def visits(random: np.random.Generator, count: int, elapsed: float) -> Iterator[bytes]:
    """JSON events as they are `elapsed` seconds into the story."""
    drifted = np.interp(elapsed, DRIFT_SECONDS, (0, 1))
    groups = np.array([_BROWSERS, _BUYERS, _HUNTERS + drifted * (_HUNTERS_LATER - _HUNTERS), _BOTS])
    shares = np.array([0.55, 0.15, 0.30, 0.12 * (elapsed >= BOTS_FROM_SECONDS)])
    centers = random.choice(groups, count, p=shares / shares.sum())
    for values in (centers * random.normal(1, _SPREAD, centers.shape)).round(3).tolist():
        event = {"region": str(random.choice(REGIONS)), "at": datetime.now(UTC)}
        yield msgspec.json.encode(event | dict(zip(FEATURES, values, strict=True)))
