"""Small tables, and short ways to ask about a result."""

import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

import foldwise as fw

FOLDS, TREE = fw.KFold(5, 1), DecisionTreeClassifier()


def noise(rows=120, seed=0):
    """Three fine-grained measurements that say nothing of `y`, whose two classes are equally common."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(50, 5, (rows, 3)).round(4), columns=["heat", "mass", "size"])
    return table.assign(y=rng.permutation(np.resize(["no", "yes"], rows)))


def signal(rows=120, seed=0):
    table = noise(rows, seed)
    return table.assign(heat=(table.heat + 10 * (table.y == "yes")).round(4))


def beside(table, **columns):
    """With more columns, and `y` still last."""
    return table.drop(columns="y").assign(**columns, y=table.y)


def saved(content, name="table.csv"):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes((content if isinstance(content, str) else content.to_csv(index=False)).encode())
    return name


def evaluate(X, y="y", **options):
    plan = {} if options.keys() & {"test", "time"} else {"cv": FOLDS}
    return fw.evaluate(X, y, **{"rng": 0, "n_jobs": 1, **plan, **options})


def said(result, *words):
    return any(all(word in warning for word in words) for warning in result.warnings)


def kinds(result):
    return {column["name"]: column["kind"] for column in result.columns}


def means(model):
    return model.summary().rows[0]["values"]


def splits(result):
    return [(train.tolist(), test.tolist()) for train, test in result.splits()]


def usual_splits(y, cv=FOLDS):
    """Those of a table with these labels and nothing else of note."""
    return splits(evaluate(noise(len(y)).drop(columns="y"), np.asarray(y), cv=cv))


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
