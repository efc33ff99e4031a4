import errno
import json
import random
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import foldwise as fw
from foldwise._naive_bayes import saving
from tests.tables import BASIC_KINDS, make_mixed_table

VERSION_1_PATH = Path(__file__).with_name("version_1.json")
# The training data of that model.
FEATURES = pd.DataFrame(
    {
        "years": [3, 7, np.nan, 7, 6, 3],
        "rank": ["assistant", "assistant", "professor", None, "assistant", "associate"],
        "papers": [1, 5, 2, 4, 0, 1],
        "talks": [3, 1, 0, 2, 2, 1],
        "grant": [0, 1, 1, np.nan, 0, 1],
    }
)
LABELS = np.array(["no", "yes", "yes", "yes", "no", "no"])
KINDS = {"papers": "multinomial", "talks": "multinomial", "grant": "bernoulli"}


@pytest.mark.parametrize(
    "convert_labels",
    [lambda y: y, lambda y: y > 0, lambda y: y * 1.0, np.array(["é", "b", "c"]).take],
    ids=["int", "bool", "float", "str"],
)
def test_round_trip_is_exact(tmp_path, convert_labels):
    X, y, kinds = make_mixed_table(0, kinds=BASIC_KINDS * 3)
    y = convert_labels(y)
    model = fw.NaiveBayes(alpha=0.3, kinds=kinds).fit(X + 0.0, y)
    model.save(tmp_path / "model.json")
    loaded = fw.NaiveBayes.load(tmp_path / "model.json")
    assert loaded.get_params() == model.get_params()
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X), strict=True)
    model.partial_fit(X[:20], y[:20])
    loaded.partial_fit(X[:20], y[:20])
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


def test_version_1_loads():
    expected = fw.NaiveBayes(alpha=0.5, priors={"no": 0.6, "yes": 0.4}, kinds=KINDS).fit(FEATURES, LABELS)
    loaded = fw.NaiveBayes.load(VERSION_1_PATH)
    assert loaded.get_params() == expected.get_params()
    np.testing.assert_allclose(loaded.predict_proba(FEATURES), expected.predict_proba(FEATURES), rtol=1e-12)


def test_newer_version_is_rejected(tmp_path):
    path = tmp_path / "model.json"
    path.write_text(json.dumps({**json.loads(VERSION_1_PATH.read_text()), "version": 99}))
    with pytest.raises(fw.InputError, match="upgrade"):
        fw.NaiveBayes.load(path)


def test_corrupt_bytes_never_load_as_another_model(tmp_path):
    rng = random.Random(0)
    path = tmp_path / "model.json"
    original = VERSION_1_PATH.read_bytes()
    expected = fw.NaiveBayes.load(VERSION_1_PATH).predict_proba(FEATURES)
    rejected_count = 0
    for _ in range(500):
        offset = rng.randrange(len(original))
        inserted = rng.choice([b"", b"7", b"\xff", b"[" * 5000])
        removed_length = rng.choice([1, 9999])
        path.write_bytes(original[:offset] + inserted + original[offset + removed_length :])
        try:
            np.testing.assert_array_equal(fw.NaiveBayes.load(path).predict_proba(FEATURES), expected)
        except fw.InputError:
            rejected_count += 1
    assert rejected_count > 400


def replace_random_node(document, rng):
    """Replace one value, at a random depth inside `document["model"]`, by an arbitrary JSON value."""
    parent = document["model"]
    key = rng.choice(list(parent))
    while isinstance(parent[key], dict | list) and parent[key] and rng.random() < 0.7:
        parent = parent[key]
        key = rng.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
    parent[key] = rng.choice([None, -1, 0, 3.5, "x", "<U1", [], [[]], {}, [1, 2], True])


def test_invalid_content_with_valid_hash_is_rejected_or_usable(tmp_path):
    rng = random.Random(0)
    path = tmp_path / "model.json"
    usable_count = 0
    for _ in range(600):
        document = json.loads(VERSION_1_PATH.read_text())
        replace_random_node(document, rng)
        path.write_text(json.dumps({**document, "sha256": saving._hash_content(document["model"])}))
        with suppress(fw.InputError):
            np.testing.assert_allclose(fw.NaiveBayes.load(path).predict_proba(FEATURES).sum(1), 1)
            usable_count += 1
    assert 0 < usable_count < 600


def test_full_disk_preserves_existing_file(tmp_path, monkeypatch):
    def write_until_disk_is_full(self, text, encoding):
        self.write_bytes(text[:50].encode())
        raise OSError(errno.ENOSPC, "No space left on device")

    path = tmp_path / "model.json"
    path.write_text("old")
    monkeypatch.setattr(Path, "write_text", write_until_disk_is_full)
    with pytest.raises(OSError, match="No space"):
        fw.NaiveBayes.load(VERSION_1_PATH).save(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
