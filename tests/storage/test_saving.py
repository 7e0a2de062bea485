import os

import gpflow
import numpy as np
import pytest
from gpflow import kernels as gk

from gpflow_hetero.storage import limits, load, save


class Mine(gk.Matern32):
    pass


def holding(**attributes):
    kernel = gk.White()
    for name, value in attributes.items():
        setattr(kernel, name, value)
    return gk.RBF() + kernel


def circular():
    items = []
    items.append(items)
    return items


def nested(depth):
    return [nested(depth - 1)] if depth else []


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda: gk.RBF() + Mine(), TypeError, r"Sum.kernels\[1\]: .*Mine, is not registered"),
        (
            lambda: {"a": gpflow.likelihoods.Poisson(lambda f: f)},
            TypeError,
            r"'a'\].invlink.*lambda",
        ),
        (lambda: holding(notes=np.array([None])), TypeError, r"\[1\].notes: .*dtype object"),
        (lambda: holding(K=1), ValueError, r"kernels\[1\], as it would not load.*'K'"),
        (circular, ValueError, r"list\[0\]: it refers back"),
        (lambda: nested(101), ValueError, "levels of nesting"),
    ],
)
def test_refusals_name_the_part_and_keep_the_old_file(build, error, message, path):
    save("old", path)
    with pytest.raises(error, match=message):
        save(build(), path)
    assert load(path) == "old"
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("limit", ["DESCRIPTION_BYTES", "ARRAY_BYTES", "OBJECTS", "VALUES"])
def test_saving_and_loading_have_the_same_limits(limit, path, monkeypatch):
    save(gk.RBF(), path)
    monkeypatch.setattr(limits, limit, 3)
    with pytest.raises(ValueError, match="the limit is 3"):
        save(gk.RBF(), path)
    with pytest.raises(ValueError, match="passes a limit"):
        load(path)


def test_a_failed_write_keeps_the_old_file(path, monkeypatch):
    def fail(descriptor):
        raise OSError("No space left")

    save("old", path)
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="No space"):
        save("new", path)
    assert load(path) == "old"
    assert list(path.parent.iterdir()) == [path]


def test_permissions_and_links_are_those_of_an_ordinary_write(path):
    plain, link = path.with_name("plain"), path.with_name("link")
    plain.touch()
    save(1, str(path))
    assert path.stat().st_mode == plain.stat().st_mode
    path.chmod(0o600)
    link.symlink_to(path)
    save(2, link)
    assert (load(path), path.stat().st_mode & 0o777) == (2, 0o600)


def test_missing_paths_are_named(path):
    with pytest.raises(FileNotFoundError, match="saved"):
        load(path)
    with pytest.raises(FileNotFoundError, match="model"):
        save(1, path / "model")
    with pytest.raises(IsADirectoryError):
        save(1, path.parent)


def test_another_default_float_is_explained(path):
    single = gpflow.config.Config(float=np.float32)
    with gpflow.config.as_context(single):
        kernel = gk.RBF()
    save(kernel, path)
    with pytest.raises(ValueError, match=r"float32 parameters.*set_default_float\(np.float32\)"):
        load(path)
    with gpflow.config.as_context(single):
        assert load(path).variance.dtype == np.float32
