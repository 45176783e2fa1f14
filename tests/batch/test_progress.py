import pty
import sys
import termios

import pytest

from asr_server.batch.progress import Progress


@pytest.mark.parametrize("size", [(24, 100), (0, 0)], ids=["sized", "of no stated size"])
def test_a_terminal_gets_a_bar(monkeypatch, size):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, size)
    with open(ours, "rb") as screen, open(theirs, "w") as terminal:
        monkeypatch.setattr(sys, "stderr", terminal)
        progress = Progress(3, quiet=False)
        progress.start()
        progress.close()
        print("end", file=terminal, flush=True)
        shown = screen.readline()
    assert b"0%|" in shown and b"0/3 files" in shown
