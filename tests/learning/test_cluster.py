"""Fits on a real cluster of two processes, each with its own empty code cache."""

import os
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from reference import data, mismatch, paper_fit

import symham as sh

BODY = sh.catalog.rigid_body()
Z, ZDOT = data(BODY, 30_000, noise=0.05)
FRESH = BODY.sample(200, 1)


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with LocalCluster(n_workers=0, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        for name in ("first", "second"):
            options = cluster.new_spec["options"] | {
                "env": {"SYMHAM_CACHE_DIR": str(tmp_path_factory.mktemp(name))}
            }
            cluster.worker_spec[name] = {"cls": cluster.new_spec["cls"], "options": options}
        cluster.scale(2)
        with Client(cluster) as connected:
            connected.wait_for_workers(2)
            yield connected


def scattered(*arrays):
    return [da.from_array(array, chunks=(3500, 2)[: array.ndim]) for array in arrays]


@pytest.mark.slow
def test_a_cluster_gives_the_local_model(client, tmp_path):
    weights = 1 + np.arange(len(Z)) % 3
    local = sh.fit(BODY.system, Z, ZDOT, weights=weights)
    z, zdot, lazy_weights = scattered(Z, ZDOT, weights)
    model = sh.fit(BODY.system, z, zdot, weights=lazy_weights)
    assert model.ridge == pytest.approx(local.ridge)
    assert mismatch(model.vector_field(FRESH), local.vector_field(FRESH)) < 1e-6
    model.save(tmp_path / "model.symham")
    assert (
        mismatch(sh.load(tmp_path / "model.symham").vector_field_std(FRESH), local.vector_field_std(FRESH))
        < 1e-2
    )
    caches = set(client.run(lambda: os.environ["SYMHAM_CACHE_DIR"]).values())
    assert len(caches) == 2
    assert all(any(Path(cache).rglob("pairs_*")) for cache in caches)


@pytest.mark.slow
def test_a_streamed_model_updates_only_where_its_pivots_reach(client):
    model = paper_fit(BODY, *scattered(Z[:-500], ZDOT[:-500]))
    assert len(model.samples.states) <= 5000
    refit = sh.fit(BODY.system, Z, ZDOT, model.kernel, model.ridge)
    assert (
        mismatch(model.updated(Z[-500:], ZDOT[-500:]).vector_field(FRESH), refit.vector_field(FRESH)) < 1e-5
    )
    with pytest.raises(sh.SymhamError, match="do not cover"):
        model.updated(Z[:9] + 5, ZDOT[:9])


def test_a_bad_row_is_found_on_a_worker(client):
    z = Z.copy()
    z[7002, 1] = np.nan
    with pytest.raises(sh.InputError, match=r"starts at row 7,000.*row 2 has nan for Pi2"):
        paper_fit(BODY, *scattered(z, ZDOT))


@pytest.mark.slow
def test_a_worker_may_die_part_way(client, tmp_path):
    def visited(block, block_id=None):
        """Kills the worker that reads one block for the third time, after the checks and the first sample."""
        if block_id == (4, 0):
            (tmp_path / str(len(list(tmp_path.iterdir())))).touch()
            if len(list(tmp_path.iterdir())) == 3:
                os._exit(1)
        return block

    z, zdot = scattered(Z, ZDOT)
    model = paper_fit(BODY, z.map_blocks(visited, meta=Z[:0]), zdot)
    assert len(list(tmp_path.iterdir())) > 3
    assert mismatch(model.vector_field(FRESH), paper_fit(BODY, Z, ZDOT).vector_field(FRESH)) < 1e-6
