"""er-evaluation's pairwise estimates, as a peer to check ours against.

python er_evaluation_estimates.py NEWER.csv entities|records SAMPLE.csv...

Prints [[precision, error], [recall, error]] for each sample, as JSON.
"""

import json
import sys

import pandas as pd
from er_evaluation.estimators import pairwise_precision_estimator, pairwise_recall_estimator


def membership(path):
    return pd.read_csv(path, index_col="RECORD_ID")["CLUSTER_ID"]


if __name__ == "__main__":
    newer = membership(sys.argv[1])
    weights = {"entities": "uniform", "records": "cluster_size"}[sys.argv[2]]
    estimators = (pairwise_precision_estimator, pairwise_recall_estimator)
    samples = map(membership, sys.argv[3:])
    print(json.dumps([[each(newer, sample, weights) for each in estimators] for sample in samples]))
