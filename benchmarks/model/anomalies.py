"""How well the score ranks labelled anomalies in one pass, and how fast, beside the peers."""

import argparse
import statistics
from pathlib import Path

from method import fastest, mean, print_table, read_sets, run_river

# isort: split
import numpy as np
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import minmax_scale

from flink_isca import ISCA
from flink_isca.model import Model, warm_up
from flink_isca.model.settings import ModelSettings

# After the first rows, each chunk is scored and then learned. Only those scores count.
FIRST, CHUNK = 256, 128


def by_chunk(rows, score):
    model, scores = ISCA().partial_fit(rows[:FIRST]), [np.zeros(FIRST)]
    for start in range(FIRST, len(rows), CHUNK):
        scores.append(score(model, chunk := rows[start : start + CHUNK]))
        model.partial_fit(chunk)
    return np.concatenate(scores)


def by_event(rows):
    model = Model(ModelSettings(), [str(column) for column in range(rows.shape[1])])
    model.learn(rows, scores=(scores := np.empty(len(rows))))
    return scores


def forest(rows):
    return -IsolationForest(random_state=0).fit(rows).score_samples(rows)


SCORERS = {
    "ISCA, each event as in the job": by_event,
    "`ISCA.anomaly_score`, in chunks": lambda rows: by_chunk(rows, ISCA.anomaly_score),
    "The nearest centre, in chunks": lambda rows: by_chunk(rows, lambda m, x: m.nearest(x)[1]),
    "IsolationForest, with all rows in hand": forest,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of Parquet files whose `label` 1 is rare")
    parser.add_argument("--river", metavar="PYTHON", help="a Python that has River installed")
    arguments = parser.parse_args()
    sets = read_sets(arguments.data, z_scored=False)
    warm_up()
    runners = {
        name: lambda rows, scorer=scorer: fastest(lambda: scorer(rows))
        for name, scorer in SCORERS.items()
    }
    if arguments.river:
        # It needs each feature's range, and is given the true one.
        runners["River HalfSpaceTrees"] = lambda rows: run_river(
            arguments.river, "HalfSpaceTrees", minmax_scale(rows)
        )
    table = [["ROC AUC", *sets, "Mean", "Rows/s", "Usual rows at 3 or more"]]
    for name, run in runners.items():
        areas, rates, high = [], [], []
        for rows, labels in sets.values():
            seconds, scores = run(rows)
            is_anomaly = labels[FIRST:] == np.bincount(labels).argmin()
            areas.append(roc_auc_score(is_anomaly, scores[FIRST:]))
            rates.append(len(rows) / seconds)
            if name not in SCORERS or "ISCA" not in name:
                continue
            usual = rows[labels == np.bincount(labels).argmax()]
            high += (SCORERS[name](usual)[FIRST:] >= 3).tolist()
        shown = [f"{area:.3f}" for area in (*areas, statistics.mean(areas))]
        table.append([name, *shown, f"{mean(rates):,.0f}", f"{np.mean(high):.2%}" if high else ""])
    print_table(*table)


if __name__ == "__main__":
    main()
