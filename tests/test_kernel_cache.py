import numba

from sweeprun.kernel_cache import KernelCache


def test_the_cache_is_keyed_by_cpu_and_a_damaged_kernel_is_never_loaded(tmp_path, monkeypatch):
    monkeypatch.setenv("SWEEPRUN_CACHE_DIR", str(tmp_path))

    def use():
        cache = KernelCache([], "")
        with cache.in_use():
            double = numba.njit(cache=True)(lambda value: 2 * value)
        cache.load(lambda: double(2), lambda _: None)
        return cache.folder, bool(double.stats.cache_hits)

    folder, _ = use()
    assert use() == (folder, True)
    (kernel,) = folder.rglob("*.nbc")
    data = kernel.read_bytes()
    kernel.write_bytes(data[:512] + bytes(512) + data[1024:])
    assert [use(), use()] == [(folder, False), (folder, True)]
    monkeypatch.setattr(numba.config, "CPU_NAME", "another")
    assert KernelCache([], "").folder != folder
