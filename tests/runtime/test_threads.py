import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import sklearn  # noqa: F401  # Loads OpenMP, whose limit is each thread's own, as MKL's is.
from threadpoolctl import ThreadpoolController, threadpool_limits

from symham.runtime import memory, quotas, threads
from symham.runtime.threads import parallel_map, serial_blas


def counts(libraries):
    return {library["num_threads"] for library in libraries.info()}


def in_a_thread(call):
    with ThreadPoolExecutor(1) as executor:
        return executor.submit(call).result()


@pytest.fixture
def shared():
    """BLAS at three threads, with no thread in control of it."""
    libraries = threads._libraries()[0]
    if not libraries.info():
        pytest.skip("This BLAS has no shared limit")
    original = in_a_thread(lambda: libraries.limit(limits=3))
    yield libraries
    in_a_thread(original.restore_original_limits)


def test_another_thread_can_set_the_limit_afterwards(shared):
    with serial_blas(), serial_blas():
        assert counts(shared) == {1}
    assert counts(shared) == {3}

    def limited():
        with threadpool_limits(2):
            return counts(shared)

    assert in_a_thread(limited) == {2}


def test_the_last_of_two_callers_lifts_the_limit(shared):
    second = serial_blas()
    with ThreadPoolExecutor(1) as other:
        with serial_blas():
            other.submit(second.__enter__).result()
        assert counts(shared) == {1}
        other.submit(second.__exit__, None, None, None).result()
    assert counts(shared) == {3}


@pytest.mark.skipif(sys.platform == "win32", reason="OpenMP's limit is shared there")
def test_a_limit_for_each_thread_reaches_the_pool(monkeypatch):
    shared, own = threads._libraries()[0], ThreadpoolController().select(user_api="openmp")
    monkeypatch.setattr(threads, "_libraries", lambda: (shared, own))
    monkeypatch.setattr(threads, "_limited_by_thread", own.lib_controllers)
    with own.limit(limits=3):
        with serial_blas():
            assert [counts(own), *parallel_map(counts, [own] * 4)] == [{1}] * 5
        assert counts(own) == {3}


def test_the_pool_works_after_the_main_thread_has_ended():
    program = (
        "import atexit, threading\n"
        "from symham.runtime.threads import parallel_map\n"
        "work = lambda: print(sum(parallel_map(abs, range(-4, 0))))\n"
        "atexit.register(work)\n"
        "threading.Thread(target=lambda: (threading.main_thread().join(), work())).start()"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["10", "10"]


VERSION_2 = {
    "memberships": "0::/job/step\n",
    "job/cpu.max": "150000 100000",
    "job/memory.max": "1000",
    "job/memory.current": "900",
    "job/memory.stat": "anon 600\nactive_file 100\ninactive_file 200\n",
    "job/step/cpu.max": "max 100000",
    "job/step/memory.max": "max",
    "job/step/memory.current": "10",
}
VERSION_1_IN_A_CONTAINER = {
    "memberships": "4:memory:/docker/a1\n3:cpuset:/\n2:cpu,cpuacct:/docker/a1\n0::/\n",
    "cpu/cpu.cfs_quota_us": "200000",
    "cpu/cpu.cfs_period_us": "100000",
    "memory/memory.limit_in_bytes": "1000",
    "memory/memory.usage_in_bytes": "900",
    "memory/memory.stat": "inactive_file 5\ntotal_active_file 100\ntotal_inactive_file 200\n",
}


@pytest.mark.parametrize("files", [VERSION_2, VERSION_1_IN_A_CONTAINER])
def test_the_limits_of_control_groups_are_kept(files, tmp_path, monkeypatch):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(quotas, "MEMBERSHIPS", tmp_path / "memberships")
    monkeypatch.setattr(quotas, "GROUPS", tmp_path)
    monkeypatch.setattr(threads, "_quota", threads._quota.__wrapped__)
    monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", 64)
    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)
    assert (threads.thread_count(), memory.free_bytes()) == (2, 0.8 * 400)
    monkeypatch.setenv("NUMBA_NUM_THREADS", "64")
    assert threads.thread_count() == 64


def test_a_dask_worker_keeps_to_its_share(monkeypatch):
    from distributed import Client

    monkeypatch.setattr(threads, "_quota", lambda: 8)
    options = {"threads_per_worker": 1, "memory_limit": 2**33, "dashboard_address": None}
    with Client(processes=False, n_workers=1, **options) as client:
        count, free = client.submit(lambda: (threads.thread_count(), memory.free_bytes())).result()
    assert count == 1 and free < 0.8 * 2**33
