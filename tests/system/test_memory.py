import numpy as np
import psutil

from asr_server.system import memory


def test_discarding_frees_the_pages_in_the_range_and_touches_nothing_beside_it():
    block = np.ones(64 * 2**20, np.uint8)
    held = psutil.Process().memory_info().rss
    memory.discard(block.ctypes.data + 100, len(block) - 200)
    assert held - psutil.Process().memory_info().rss > 60 * 2**20
    assert block[:100].all() and block[-100:].all() and not block[2**17 : -(2**17)].any()
