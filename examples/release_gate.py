"""A release gate: check that a new model is no worse than the old one, overall and on each day.

The script simulates two weeks of prediction logs, with one file per day. It writes them and gate.html to the working
directory, and exits with status 1 if the gate fails.
"""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import foldwise as fw

ROWS_PER_DAY = 20_000
USER_COUNT = 2000


def draw_scores(is_fraud, separation, rng):
    """Simulate a model's probabilities of fraud. The classes' mean log odds differ by `separation`."""
    evidence = rng.normal(separation * is_fraud, 1.5)
    return 1 / (1 + np.exp(3 - evidence))


rng = np.random.default_rng(0)
for day in range(1, 15):
    users = rng.integers(USER_COUNT, size=ROWS_PER_DAY)
    is_fraud = rng.random(ROWS_PER_DAY) < 0.1
    old_scores = draw_scores(is_fraud, 3.0, rng)
    new_scores = draw_scores(is_fraud, 3.3 - day / 40, rng)  # starts better, and degrades each day
    log = pa.table({"user": users, "fraud": is_fraud, "old": old_scores, "new": new_scores})

    directory = Path(f"logs/day=2026-03-{day:02}")  # a Hive partition, which `score` reads as the column "day"
    directory.mkdir(parents=True, exist_ok=True)
    pq.write_table(log, directory / "log.parquet")

# On a cluster, add executor=client.get_executor().
result = fw.score(
    "fraud", scores=["old", "new"], data="logs", metrics="roc_auc", by="day", groups="user", against="old"
)
gate = result.gate(margin=0.005)
print(result, gate, sep="\n\n")
Path("gate.html").write_text(result.to_html(), encoding="utf-8")
sys.exit(0 if gate.passed else 1)
