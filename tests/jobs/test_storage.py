"""The service in this process, over a model that never starts, so that jobs stay queued."""

import asyncio
import errno
import io
import shutil
import sqlite3
import time
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
import sqlalchemy as sa
from fastapi.testclient import TestClient

from asr_server.api.app import create_app
from asr_server.errors import HarmfulAudio, InvalidSettings
from asr_server.jobs import database, folder, runner
from asr_server.jobs.jobs import Jobs
from asr_server.pool.admission import Admission
from asr_server.pool.pool import Pool
from asr_server.settings import Settings, load_settings
from asr_server.transcript import Transcript
from tests.support.postgres import postgres
from tests.support.server import MODEL, wait_for

JOBS = "/v1/audio/jobs"


class Served:
    def __init__(self, stack, **given):
        self.settings = Settings(model=MODEL, **given)
        self.pool = Pool(self.settings)
        self.jobs = Jobs(self.pool, self.settings)
        app = create_app(self.pool, Admission(self.pool, self.settings), self.jobs, self.settings)
        self.http = stack.enter_context(TestClient(app))
        stack.callback(self.close)

    def close(self):
        self.http.portal.call(self.jobs.close)

    @property
    def service(self):
        return self.http.portal.call(self.jobs.service)

    def submit(self, key="", **fields):
        headers = {"Authorization": f"Bearer {key}", "Idempotency-Key": "same" if key else ""}
        return self.http.post(
            JOBS, files={"file": io.BytesIO(b"audio")}, data=fields, headers=headers
        )

    def folders(self):
        return list(self.settings.data_dir.glob("jobs/job_*"))


@pytest.fixture
def serve(tmp_path):
    with ExitStack() as stack:
        yield lambda **given: Served(stack, **{"data_dir": tmp_path} | given)


@pytest.fixture(params=["sqlite", "postgresql"])
def either(request):
    with ExitStack() as stack:
        is_file = request.param == "sqlite"
        yield {} if is_file else {"database_url": stack.enter_context(postgres()).url}


def test_a_key_sees_only_its_own_jobs(either, serve):
    served = serve(api_keys=["one", "two", "ana: old", "ana: new"], **either)
    ids = {key: served.submit(key).json()["id"] for key in ("one", "two", "old", "new")}
    assert len(set(ids.values())) == 3 and ids["old"] == ids["new"]
    served.http.headers["Authorization"] = "Bearer two"
    assert [job["id"] for job in served.http.get(JOBS).json()["data"]] == [ids["two"]]
    for method, end in [
        ("GET", ""),
        ("GET", "/content"),
        ("GET", "/audio"),
        ("POST", "/cancel"),
        ("DELETE", ""),
    ]:
        assert served.http.request(method, f"{JOBS}/{ids['one']}{end}").status_code == 404
    del served.http.headers["Authorization"]
    assert served.http.get(JOBS).status_code == 401


def test_a_full_queue_or_disk_refuses_and_harms_nothing(serve, monkeypatch):
    served = serve(max_queued_jobs=2)
    first = served.submit().json()

    def fail(source, target, size):
        target.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(folder.shutil, "copyfileobj", fail)
        assert served.submit().status_code == 507
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda path: shutil._ntuple_diskusage(9, 0, 2**20))
        assert served.submit().status_code == 507
    assert len(served.folders()) == 1 and served.submit().status_code == 202
    assert "max_queued_jobs" in served.submit().json()["error"]["message"]
    assert served.http.get(f"{JOBS}/{first['id']}").json() == first
    wait_for(lambda: "asr_jobs_queued 2.0" in served.http.get("/metrics").text)
    assert "asr_jobs_oldest_queued_seconds 0.0\n" not in served.http.get("/metrics").text


def test_only_ended_jobs_expire(either, serve):
    served = serve(job_retention_hours=1e-5, **either)
    waiting, ended = (served.submit().json()["id"] for _ in range(2))
    served.http.post(f"{JOBS}/{ended}/cancel")
    wait_for(lambda: [path.name for path in served.folders()] == [waiting])
    assert served.http.get(f"{JOBS}/{ended}").status_code == 404


def test_an_upload_that_a_crash_cut_off_is_erased(serve):
    served = serve()
    job = served.service.store.find(served.submit().json()["id"])
    cut_off = job.model_copy(update={"id": "job_1", "status": "uploading", "replica": "dead"})
    served.service.folder(cut_off).create(io.BytesIO(b"half"), served.service.folder(job).request())
    served.service.store.reserve(cut_off)
    assert len(served.http.get(JOBS).json()["data"]) == 1
    wait_for(lambda: len(served.folders()) == 1 and not served.service.store.find("job_1"))


def test_a_replica_that_was_taken_for_dead_cannot_finish_the_job(either, serve):
    served = serve(**either)
    store, id = served.service.store, served.submit().json()["id"]
    slow = store.start(id, "slow", "first")
    store.release("slow", is_blameless=False)
    assert not store.finish(slow, "completed")
    quick = store.start(id, "quick", "second")
    assert quick.fruitless_starts == 2 and not store.start(id, "slow", "third")


@pytest.mark.parametrize("kills", ["the worker", "the server"])
def test_a_recording_that_keeps_killing_fails_alone(serve, monkeypatch, kills):
    served = serve()
    store, (id, other) = served.service.store, (served.submit().json()["id"] for _ in range(2))
    for number in range(runner.MOST_STARTS if kills == "the server" else 0):
        store.start(id, "dead", str(number))
        store.release("dead", is_blameless=False)

    async def harm(*arguments):
        raise HarmfulAudio("The model's process ended twice.")

    monkeypatch.setattr(runner.Runner, "_wait_for_a_model", lambda self: asyncio.sleep(0))
    monkeypatch.setattr(runner.Runner, "_stream", harm)
    served.http.portal.call(served.service._runner.run, id)
    assert ("in a row" if kills == "the server" else "twice") in store.find(id).error.message
    assert store.find(other).status == "queued"


def test_a_passing_fault_of_the_storage_fails_no_job(serve, monkeypatch):
    served, faults = serve(), [OSError(errno.ESTALE, "Stale file handle")]
    id = served.submit().json()["id"]

    async def stream(*arguments):
        if faults:
            raise faults.pop()
        return Transcript((), 0)

    monkeypatch.setattr(runner.Runner, "_wait_for_a_model", lambda self: asyncio.sleep(0))
    monkeypatch.setattr(runner.Runner, "_stream", stream)
    served.http.portal.call(served.service._runner.run, id)
    assert served.service.store.find(id).status == "completed"


def test_storage_that_cannot_be_had_refuses_jobs_alone(serve, tmp_path):
    (tmp_path / "file").touch()
    unwritable = serve(data_dir=tmp_path / "file/data")
    assert "data_dir cannot be written" in unwritable.submit().json()["error"]["message"]
    assert unwritable.http.get("/v1/models").status_code == 200
    assert serve(data_dir="~nobody-at-all/data").submit().status_code == 503
    first, second = serve(), serve()
    assert first.submit().status_code == 202 and "Another server" in second.submit().text
    first.close()
    assert len(second.http.get(JOBS).json()["data"]) == 1


def test_a_replica_with_other_storage_takes_no_jobs(serve, tmp_path):
    with postgres() as server:
        first = serve(database_url=server.url)
        assert first.submit().status_code == 202
        first.close()
        assert (
            "same storage" in serve(database_url=server.url, data_dir=tmp_path / "x").submit().text
        )


def test_migrations_are_whole_or_absent(either, serve, monkeypatch, tmp_path):
    served = serve(**either)
    job = served.submit().json()
    served.close()
    released, engine = list(database.MIGRATIONS), database.create_engine(served.settings)
    addition = "ALTER TABLE asr_jobs ADD COLUMN later TEXT"
    monkeypatch.setattr(database, "MIGRATIONS", [*released, f"{addition}; NOT SQL"])
    with pytest.raises(sa.exc.DBAPIError):
        database.migrate(engine, tmp_path / "jobs")
    engine.dispose()
    monkeypatch.setattr(database, "MIGRATIONS", [*released, addition])
    newer = serve(**either)
    assert newer.http.get(f"{JOBS}/{job['id']}").json() == job
    newer.close()
    monkeypatch.undo()
    files = {file: file.read_bytes() for file in tmp_path.glob("jobs.sqlite")}
    assert "newer release" in serve(**either).submit().json()["error"]["message"]
    assert all(file.read_bytes() == data for file, data in files.items()) and served.folders()


def test_jobs_of_the_first_schema_open(serve, tmp_path):
    shutil.copytree(Path(__file__).with_name("version1"), tmp_path, dirs_exist_ok=True)
    with closing(sqlite3.connect(tmp_path / "jobs.sqlite")) as connection:
        connection.executescript((tmp_path / "jobs.sql").read_text())
        connection.execute("UPDATE asr_jobs SET expires_at = ?", [time.time() + 999])
        connection.commit()
    http = serve().http
    [job] = http.get(JOBS).json()["data"]
    assert job["metadata"] == {"case": 17}
    assert http.get(f"{JOBS}/{job['id']}/content").text == "Good morning.\n"


@pytest.mark.parametrize(
    "given",
    [
        {"webhook_hosts": "example.com"},
        {"webhook_hosts": "https://example.com/hook"},
        {"webhook_secret": "hunter2"},
        {"database_url": "mysql://user:hunter2@host/db"},
    ],
)
def test_bad_settings_are_named_and_not_shown(given):
    with pytest.raises(InvalidSettings, match=r"webhook.[hs]|database.url") as error:
        load_settings(given)
    assert "hunter2" not in str(error.value)
