"""A PostgreSQL server of the caller's own, on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from glob import glob
from pathlib import Path

import pytest


class Postgres:
    def __init__(self, programs, folder):
        self._programs, self._folder = programs, folder
        self._user = "nobody" if os.getuid() == 0 else None  # it refuses to run as root
        if self._user:
            shutil.chown(folder, self._user)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = probe.getsockname()[1]
        self.url = f"postgresql://asr@127.0.0.1:{self._port}/postgres"
        self._run("initdb", "--username=asr", "--auth=trust", "--no-sync", "-E", "UTF8")

    def start(self):
        options = f"-p {self._port} -h 127.0.0.1 -k {self._folder}"
        self._run("pg_ctl", "start", "--wait", "-o", options, "-l", "log")

    def stop(self, check=True):
        """As in a crash."""
        self._run("pg_ctl", "stop", "--mode=immediate", check=check)

    def _run(self, program, *arguments, check=True):
        command = [self._programs / program, "-D", "data", *arguments]
        options = {"cwd": self._folder, "user": self._user, "env": {"LC_ALL": "C"}}
        result = subprocess.run(command, capture_output=True, text=True, **options)
        assert not (check and result.returncode), result.stdout + result.stderr


@contextmanager
def postgres():
    places = [*glob("/usr/lib/postgresql/*/bin"), os.environ["PATH"]]
    found = shutil.which("pg_ctl", path=":".join(places)) or pytest.skip("PostgreSQL is absent")
    with tempfile.TemporaryDirectory() as folder:
        server = Postgres(Path(found).parent, folder)
        try:
            server.start()
            yield server
        finally:
            server.stop(check=False)
