from asr_server.pool.process import environment
from asr_server.settings import Settings


def test_a_worker_s_kernel_caches_are_bounded_unless_the_user_sizes_them(monkeypatch):
    caches = ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY")
    for name in caches:
        monkeypatch.delenv(name, raising=False)
    assert [environment(Settings())[name] for name in caches] == ["256", "256"]
    for name in caches:
        monkeypatch.setenv(name, "1024")
    assert [environment(Settings())[name] for name in caches] == ["1024", "1024"]
