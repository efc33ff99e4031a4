import json
import os
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn import model_selection
from sklearn.linear_model import Ridge
from sklearn.preprocessing import FunctionTransformer

import foldwise as fw
from foldwise._data.containers import as_features
from foldwise._models import PRESETS, make_learner
from foldwise._runtime.digests import compute_digest, serialize_value

X = np.arange(6.0).reshape(3, 2)


def test_digest_ignores_layout_key_order_and_fitted_state():
    assert compute_digest(X, {"a": 1, "b": 2}) == compute_digest(np.asfortranarray(X), {"b": 2, "a": 1})
    assert compute_digest(Ridge()) == compute_digest(Ridge().fit(X, [1, 2, 3]))
    assert compute_digest(fw.KFold(3)) == compute_digest(fw.KFold(np.int64(3)))


def test_different_values_have_different_digests():
    values = [X, X + 1, X.reshape(2, 3), csr_array(X), csr_array(X + 1), ["a", "b"], ["ab"], 1, "1", None]
    values += [Ridge(), Ridge(2.0), fw.encoded(Ridge()), fw.encoded(Ridge(2.0))]
    values += [fw.KFold(3), fw.KFold(4), fw.LeaveOneOut(), model_selection.LeaveOneOut()]
    values += [FunctionTransformer(function) for function in (lambda x: x + 1, lambda x: x - 1, np.log, np.exp)]
    values += [as_features(pd.DataFrame({name: list(text)})) for name, text in (("a", "xy"), ("a", "xz"), ("b", "xy"))]
    models = [*PRESETS, "linear", "mean", fw.NaiveBayes(alpha=2), fw.NaiveBayes(priors=[0.5, 0.5])]
    values += [make_learner(model).serialize_settings() for model in models]
    assert len(set(map(compute_digest, values))) == len(values)


def list_foldwise_settings():
    """Return an instance of each foldwise class that a job's settings can hold, outside third-party estimators."""
    models = [*PRESETS, "linear", fw.NaiveBayes(alpha=2)]
    frame = as_features(pd.DataFrame({"a": ["x"], "b": [1.0]}))
    splitters = [fw.HoldOut(), fw.Subsampling(), fw.KFold(), fw.LeaveOneOut(), fw.Bootstrap(), fw.NestedCV()]
    splitters += [fw.PairedSubsampling(), fw.TimeSplit()]
    learner_settings = [make_learner(model).serialize_settings() for model in models]
    return [*learner_settings, *splitters, frame, fw.Cost({(0, 1): 2}), fw.encoded(Ridge())[0]]


def test_settings_contain_no_private_path_or_bytecode():
    values = [*list_foldwise_settings(), fw.encoded(Ridge()), fw.encoded(fw.NaiveBayes())]
    text = json.dumps(serialize_value(values))
    assert "foldwise.KFold" in text
    assert "sklearn.linear_model.Ridge" in text
    assert "._" not in text
    assert '{"code"' not in text


def test_foldwise_digests_are_stable():
    """Stored checkpoints of format 2 stop matching if this changes. It holds on every version of Python."""
    assert compute_digest(list_foldwise_settings()) == "dacebb0fef9a6719c446e97df5a9d6cc"


def test_digest_is_independent_of_hash_seed():
    value = "[{'a', 'b', 'c'}, lambda x: x in {'d', 'e'}, np.array(['f', 1], object), np.random.RandomState(0)]"
    script = f"import numpy as np, foldwise._runtime.digests as digests; print(digests.compute_digest({value}))"
    outputs = {
        subprocess.check_output([sys.executable, "-c", script], env={**os.environ, "PYTHONHASHSEED": seed})
        for seed in "12"
    }
    assert len(outputs) == 1


def test_serialized_size_is_linear_in_nesting_depth():
    nested = {}
    for _ in range(20):
        nested = {"key": nested}
    assert len(json.dumps(serialize_value(nested))) < 1000


def test_cyclic_value_is_hashed_and_unpicklable_value_is_rejected():
    cyclic = [1]
    cyclic.append(cyclic)
    assert compute_digest(cyclic) != compute_digest([1, [1]])
    with pytest.raises(fw.InputError, match="lock, which cannot be pickled"):
        compute_digest(threading.Lock())
