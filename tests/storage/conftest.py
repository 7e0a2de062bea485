import json
import zipfile

import gpflow
import pytest

from gpflow_hetero.storage import archive, registry, save


@pytest.fixture(autouse=True)
def _own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_by_name", dict(registry._by_name))
    monkeypatch.setattr(registry, "_by_id", dict(registry._by_id))


@pytest.fixture
def edited(path):
    """Saves a kernel, and rewrites the file after `change` has altered its description."""

    def run(change, obj=None):
        save(gpflow.kernels.Matern32() if obj is None else obj, path)
        with zipfile.ZipFile(path) as file:
            text, arrays = map(file.read, file.namelist())
        description = json.loads(text)
        change(description)
        archive.write(str(path), json.dumps(description).encode(), arrays)
        return path

    return run
