import pytest

from asr_server.system import machine

VERSION_2 = {"cpu.max": "150000 100000", "memory.max": str(2**30)}
VERSION_1 = {
    "cpu/cpu.cfs_quota_us": "50000",
    "cpu/cpu.cfs_period_us": "100000",
    "memory/memory.limit_in_bytes": str(2**30),
}


@pytest.mark.parametrize("files", [VERSION_1, VERSION_2])
def test_a_containers_limits_win_over_the_hosts_size(tmp_path, files):
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content)
    assert machine.usable_cores(tmp_path) == 1
    assert machine.usable_memory(tmp_path) < 2**30


def test_max_means_no_limit(tmp_path):
    unlimited = machine.usable_cores(tmp_path)
    (tmp_path / "cpu.max").write_text("max 100000")
    assert machine.usable_cores(tmp_path) == unlimited
