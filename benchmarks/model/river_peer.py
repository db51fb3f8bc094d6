"""Run one of River's models for `method.run_river`, and print its seconds and its result."""

import json
import sys
import time

import numpy as np
from river import anomaly, cluster


def scores(events):
    model, found = anomaly.HalfSpaceTrees(seed=0), []
    start = time.perf_counter()
    for event in events:
        found.append(model.score_one(event))
        model.learn_one(event)
    return time.perf_counter() - start, found


def clusters(events, name, radius):
    # The error is over all rows, so both are told to forget as little as they can.
    if name == "DBSTREAM":
        model = cluster.DBSTREAM(clustering_threshold=float(radius), fading_factor=1e-6)
    else:
        model = cluster.DenStream(epsilon=float(radius), decaying_factor=1e-6, n_samples_init=100)

    start = time.perf_counter()
    for event in events:
        model.learn_one(event)
    seconds = time.perf_counter() - start

    if name == "DBSTREAM":
        found = [(micro.center, micro.weight) for micro in model.micro_clusters.values()]
    else:
        micros = [*model.p_micro_clusters.values(), *model.o_micro_clusters.values()]
        found = [(m.calc_center(model.timestamp), m.calc_weight(model.timestamp)) for m in micros]
    centers = [[center[feature] for feature in events[0]] for center, _ in found]
    return seconds, centers, [weight for _, weight in found]


name, path, *options = sys.argv[1:]
events = [dict(enumerate(row)) for row in np.load(path).tolist()]
print(json.dumps(scores(events) if name == "HalfSpaceTrees" else clusters(events, name, *options)))
