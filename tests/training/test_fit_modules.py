import functools
import gc
import os

import gpflow
import numpy as np
import pytest
import tensorflow as tf

import gpflow_hetero as gh
from tests.fitting import fit, small
from tests.plain import PLAIN


def partition(low):
    rng = np.random.default_rng(low)
    X = rng.uniform(low, low + 1, (40 + 7 * low, 1))
    return X, np.sin(3 * X) + 0.1 * rng.normal(size=X.shape)


def centres(module):
    return module.sites[0].centre


@pytest.fixture(scope="module")
def modules():
    return gh.fit_modules([partition(low) for low in range(4)], small, progress=False)


def test_each_module_is_what_a_separate_fit_gives(modules):
    model = small(*partition(3))
    fit(model, partition(3))
    expected = gh.GPModule.from_model(model, partition(3))
    for actual, wanted in zip(modules[3].sites[0], expected.sites[0], strict=True):
        np.testing.assert_allclose(actual, wanted, rtol=1e-6, atol=1e-8)


def test_one_value_that_leaves_q_at_its_start_is_still_a_fit():
    X, Y = np.array([[0.0], [1.0]]), np.array([[np.nan], [0.3]])
    (module,) = gh.fit_modules([(X, Y)], small, min_rows=1, progress=False)
    np.testing.assert_allclose(centres(module).ravel()[0], 0.3)
    model = small(X, Y)
    fit(model, (X, Y))
    assert not model.q_mu.numpy().any() and "not been fitted" not in repr(model.summary())


@pytest.mark.filterwarnings("ignore:.*fit stopped")
def test_partitions_of_any_size_share_one_trace_and_are_not_kept():
    traces, alive = [], []

    class Counted(gpflow.likelihoods.Gaussian):
        def _variational_expectations(self, *arguments):
            traces.append(not tf.executing_eagerly())
            return super()._variational_expectations(*arguments)

    def stock(X, Y):
        if len(X) > 60:
            gc.collect()
            alive.append(
                (sum(traces), sum(type(o) is gpflow.models.SVGP for o in gc.get_objects()))
            )
        return gpflow.models.SVGP(gpflow.kernels.RBF(), Counted(), X[:3].copy())

    lazy = (functools.partial(partition, low) for low in range(6))
    assert len(gh.fit_modules(lazy, stock, max_steps=2, progress=False)) == 6
    assert alive[0] == alive[-1] and 0 < sum(traces) == alive[0][0]


def test_a_failed_partition_is_named_and_the_rest_are_kept(modules):
    X, y = partition(1)
    partitions = {"a": partition(0), "b": (X, y * np.inf), "c": partition(2)}
    with pytest.raises(gh.PartitionError, match="'b' .ValueError.*finite") as caught:
        gh.fit_modules(partitions, small, progress=False)
    assert list(caught.value.modules) == ["a", "c"]
    np.testing.assert_array_equal(centres(caught.value.modules["c"]), centres(modules[2]))


def test_ctrl_c_keeps_the_finished_modules():
    def interrupt():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as caught:
        gh.fit_modules([partition(0), interrupt], small, progress=False)
    assert list(caught.value.modules) == [0]


def test_a_cluster_gives_the_same_modules_though_its_worker_dies(modules, tmp_path):
    import dask
    from distributed import Client, LocalCluster

    here, marker = os.getpid(), tmp_path / "died"
    data = [partition(low) for low in range(4)]

    # A local function travels by value, so the worker need not import this file.
    def load(low):
        assert os.getpid() != here
        if not marker.exists():
            marker.touch()
            os._exit(1)
        return data[low]

    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=1, **options) as cluster, Client(cluster) as client:
        on_cluster = functools.partial(gh.fit_modules, build=small, client=client, progress=False)
        (first,) = on_cluster([dask.delayed(load)(0)])
        with pytest.raises(gh.PartitionError, match="3 .IndexError") as caught:
            on_cluster([data[1], lambda: load(2), client.submit(load, 3), lambda: load(9)])
        with (
            gpflow.config.as_context(gpflow.config.Config(float=np.float32)),
            pytest.warns(UserWarning, match="max_steps=1"),
        ):
            (single,) = on_cluster(data[:1], max_steps=1)
    assert marker.exists() and single.kernel.W.dtype == tf.float32
    for found, expected in zip([first, *caught.value.modules.values()], modules, strict=True):
        np.testing.assert_allclose(centres(found), centres(expected), 1e-4)


@pytest.mark.usefixtures("eager")
@pytest.mark.filterwarnings("ignore:.*fit stopped")
def test_one_likelihood_is_proposed_for_all_the_partitions():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 6, 300)
    y = rng.poisson(np.exp(0.9 * x))

    def proposing(X, Y):
        return gh.HeterogeneousSVGP.from_data(X, Y, num_inducing=6, **PLAIN)

    parts = [(x[rows], y[rows]) for rows in (x < 3, x >= 4)]
    assert proposing(*parts[1]).likelihood.outputs["y0"].family_name != "NegativeBinomial"
    modules = gh.fit_modules(iter(parts), proposing, max_steps=1, progress=False)
    assert [m.outputs[0].likelihood.family_name for m in modules] == ["NegativeBinomial"] * 2
    assert proposing(*parts[1]).likelihood.outputs["y0"].family_name != "NegativeBinomial"
