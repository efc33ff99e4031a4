import pytest

from foldwise._data import dataset
from tests.cli.conftest import pets, run  # noqa: F401 (fixtures)


@pytest.fixture(autouse=True)
def empty_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def streamed(monkeypatch):
    monkeypatch.setattr(dataset, "LARGE_CELLS", 0)
