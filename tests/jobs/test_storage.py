"""The database and the folder: room, expiry, erasure and migration."""

import errno
import io
import itertools
import json
import shutil
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path

import pytest
import sqlalchemy as sa

from asr_server.errors import InvalidSettings
from asr_server.jobs import database, folder
from asr_server.jobs.reserve import Reserve
from asr_server.jobs.service import Service
from asr_server.settings import Settings, load_settings
from tests.support.jobs import JOBS
from tests.support.receiver import SECRET, receiving
from tests.support.server import run, wait_for

WEEK = 7 * 24 * 3600
VERSION_1 = Path(__file__).with_name("version1")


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
    served.service.folder(cut_off).create(io.BytesIO(b"half"), {})
    served.service.store.reserve(cut_off)
    assert len(served.http.get(JOBS).json()["data"]) == 1
    wait_for(lambda: len(served.folders()) == 1 and not served.service.store.find("job_1"))


def test_what_a_person_has_corrected_or_asked_to_keep_does_not_expire(either, serve):
    served = serve(**either).work()
    plain, edited, kept = (served.ended(served.submit(keep=keep)) for keep in ("", "false", "true"))
    assert served.patch(edited["id"], 0, {"id": 0, "text": "Hello."}).is_success

    def lives(served):
        jobs = (served.job(job["id"]) for job in (plain, edited, kept))
        return [job["expires_at"] and job["expires_at"] - job["finished_at"] for job in jobs]

    assert lives(served) == [WEEK, None, None]
    served.close()
    limited = serve(job_retention_hours=1000, **either)  # it applies to all, and to stored jobs
    assert lives(limited) == pytest.approx([3_600_000] * 3, abs=240)
    limited.close()
    unset = serve(**either)  # a start that lacks the setting erases nothing sooner
    assert lives(unset) == [3_600_000, None, None]
    unset.close()
    brief = serve(job_retention_hours=1e-9, **either)
    assert brief.ids() == [] and wait_for(lambda: not brief.folders())


def test_nothing_of_a_deleted_job_stays_in_the_files(serve, tmp_path):
    served = serve().work()
    id = served.ended(served.submit(metadata='{"who": "Zanzibar"}', prompt="Zanzibar"))["id"]
    served.patch(id, 0, {"id": 0, "text": "Zanzibar."})

    def traces():
        return [
            f.name for f in tmp_path.rglob("*") if f.is_file() and b"Zanzibar" in f.read_bytes()
        ]

    assert "jobs.sqlite-wal" in traces()
    assert not any(file.stat().st_mode & 0o077 for file in tmp_path.glob("jobs.sqlite*"))
    assert served.http.delete(f"{JOBS}/{id}").is_success and traces() == []


@pytest.mark.slow
def test_an_idle_server_writes_nothing(serve, tmp_path):
    served = serve().work()
    served.http.delete(f"{JOBS}/{served.ended(served.submit())['id']}")
    time.sleep(2.5)
    assert (tmp_path / "jobs.sqlite-wal").stat().st_size == 0


@pytest.fixture
def small_disk(tmp_path):
    mount = ["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", tmp_path]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("A small disk cannot be mounted")

    def fill():
        with suppress(OSError), open(tmp_path / "filler", "ab", buffering=0) as filler:
            while filler.write(bytes(4096)):
                pass
        assert not shutil.disk_usage(tmp_path).free

    yield fill
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_reading_deleting_and_expiry_work_on_a_full_disk(small_disk, serve, monkeypatch):
    sweep = Service._sweep
    monkeypatch.setattr(Service, "_sweep", lambda self: None)  # it would free space at any moment
    earlier = serve(min_free_disk_mb=0).work()
    earlier.service.eraser.sweep()
    ids = [earlier.ended(earlier.submit())["id"] for _ in range(5)]
    earlier.close()
    served = serve(min_free_disk_mb=0)
    for id in ids[:2]:
        small_disk()
        assert served.submit().status_code == 507
        assert served.http.delete(f"{JOBS}/{id}").json()["deleted"]
    served.close()
    small_disk()
    restarted = serve()
    assert restarted.content(ids[2]).text == "Good morning. How are you?\n"
    restarted.service.eraser.sweep()
    small_disk()
    assert restarted.http.delete(f"{JOBS}/{ids[2]}").json()["deleted"]
    assert restarted.ids() == ids[:2:-1]
    restarted.close()
    small_disk()
    monkeypatch.setattr(Service, "_sweep", sweep)
    brief = serve(job_retention_hours=1e-9)
    wait_for(lambda: not brief.service.store.select() and not brief.folders())


def test_a_writer_that_takes_the_freed_space_does_not_get_the_whole_reserve(small_disk, tmp_path):
    reserve, tries = Reserve(tmp_path), itertools.count()
    reserve.fill()

    def write():
        if next(tries) < 2:  # before the reserve has given any space, and just after
            small_disk()
        with open(tmp_path / "log", "ab") as log:
            log.write(bytes(20_000))

    reserve.with_room(write)
    small_disk()
    reserve.with_room(write)


def test_work_that_needs_it_gets_the_whole_reserve_and_no_more(small_disk, tmp_path):
    reserve, log = Reserve(tmp_path), tmp_path / "log"
    reserve.fill()
    whole = (tmp_path / "reserve").stat().st_size
    small_disk()
    reserve.with_room(lambda: log.write_bytes(bytes(whole)))
    with pytest.raises(OSError, match="No space"):
        reserve.with_room(lambda: log.write_bytes(bytes(2 * whole)))


def test_closing_waits_for_a_claim_that_is_under_way(serve, monkeypatch):
    served = serve()
    id, store = served.submit().json()["id"], served.service.store
    claim, has_begun, has_ended = store.claim, threading.Event(), threading.Event()

    def slow_claim(*arguments):
        has_begun.set(), time.sleep(0.5)
        claim(*arguments), has_ended.set()

    monkeypatch.setattr(store, "claim", slow_claim)
    served.work()
    assert has_begun.wait(30)
    served.close()
    assert has_ended.wait(30)
    assert (store.find(id).status, store.find(id).fruitless_starts) == ("queued", 0)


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


def test_a_replica_with_other_storage_takes_no_jobs(postgresql, serve, tmp_path):
    assert serve(**postgresql).submit().status_code == 202
    assert "same storage" in serve(**postgresql, data_dir=tmp_path / "x").submit().text


def test_migrations_are_whole_or_absent(either, serve, monkeypatch, tmp_path):
    served = serve(**either)
    job = served.submit().json()
    served.close()
    released, engine = list(database.MIGRATIONS), database.create_engine(served.settings)
    addition = "ALTER TABLE asr_jobs ADD COLUMN later TEXT"
    monkeypatch.setattr(database, "MIGRATIONS", [*released, [addition, "NOT SQL"]])
    with pytest.raises(sa.exc.DBAPIError):
        database.migrate(engine, tmp_path / "jobs")
    engine.dispose()
    monkeypatch.setattr(database, "MIGRATIONS", [*released, [addition]])
    newer = serve(**either)
    assert newer.http.get(f"{JOBS}/{job['id']}").json() == job
    newer.close()
    monkeypatch.setattr(database, "MIGRATIONS", released)
    files = {file: file.read_bytes() for file in tmp_path.glob("jobs.sqlite")}
    assert "newer release" in serve(**either).submit().json()["error"]["message"]
    assert all(file.read_bytes() == data for file, data in files.items()) and served.folders()


def restore_version_1(data_dir, either, *changes):
    """What 86ea20a stored, a month ago, until it was killed. Its DBOS table has been cut down."""
    shutil.copytree(VERSION_1 / "jobs", data_dir / "jobs")
    statements = (VERSION_1 / "jobs.sql").read_text().split(";\n")
    if either:
        statements = [
            sql.replace("workflow_status", "dbos.workflow_status").replace("d',0,1", "d',FALSE,1")
            for sql in ["CREATE SCHEMA dbos", *statements]
        ]
    ended = f"finished_at = {time.time() - 4 * WEEK}, expires_at = {time.time() + 999}"
    statements.append(f"UPDATE asr_jobs SET {ended} WHERE status <> 'queued'")
    engine = database.create_engine(Settings(data_dir=data_dir, **either))
    with engine.begin() as connection:
        for sql in filter(None, [*statements, *changes]):
            connection.exec_driver_sql(sql)
    engine.dispose()


def test_jobs_of_version_1_open_whole(either, serve, model, tmp_path):
    with receiving() as receiver:
        restore_version_1(
            tmp_path,
            either,
            f"UPDATE asr_jobs SET webhook_url = '{receiver.url}' WHERE webhook_url IS NOT NULL",
            "UPDATE asr_jobs SET expires_at = 1 WHERE revision > 0",  # the server was off so long
        )
        hooks = {"webhook_hosts": "127.0.0.1", "webhook_secret": f"bo: {SECRET}"}
        served = serve(api_keys="ana: ana-key, bo: plain-key", **hooks, **either).using("ana-key")
        jobs = {job["metadata"]["case"]: job for job in served.http.get(JOBS).json()["data"]}
        [event] = wait_for(lambda: receiver.events)
    assert list(jobs) == ["unfinished", "failed", "corrected"]
    assert served.using("plain-key").ids() == [event["data"]["id"]]
    id, answers = jobs["corrected"]["id"], json.loads((VERSION_1 / "answers.json").read_text())
    assert jobs["corrected"]["expires_at"] is None and jobs["failed"]["expires_at"]
    refusal = served.using("ana-key").http.post(f"{JOBS}/{jobs['failed']['id']}/retry")
    assert refusal.status_code == 409 and "Send it again" in refusal.text
    for kind in ("verbose_json", "srt", "verbose_json"):
        assert served.content(id, response_format=kind).text == answers[kind]
    [found] = served.http.get(JOBS, params={"q": "person typed"}).json()["data"]
    assert found["id"] == id and "A person typed" in found["hits"][0]["text"]
    audio = (VERSION_1 / "jobs" / id / "audio").read_bytes()
    assert served.http.get(f"{JOBS}/{id}/audio").content == audio
    fields = {"language": "en", "metadata": '{"case": "corrected"}'}
    again = served.http.post(
        JOBS, files={"file": audio}, data=fields, headers={"Idempotency-Key": "first"}
    )
    assert again.json()["id"] == id
    assert served.patch(id, 1, {"id": 0, "text": "New."}).is_success
    assert served.content(id).text.startswith("New.\nAnn: A person typed My")
    assert served.content(id, original=True).text == answers["original"]
    wait_for(lambda: served.work().job(jobs["unfinished"]["id"])["status"] == "completed")
    assert [run.audio for run in model.runs] == [audio]


def test_a_set_retention_runs_from_the_last_edit_of_version_1(serve, tmp_path):
    restore_version_1(tmp_path, {})
    next(tmp_path.glob("jobs/*/corrections-*")).touch()
    served = serve(api_keys="ana: ana-key", job_retention_hours=24).using("ana-key")
    assert [served.job(id)["metadata"]["case"] for id in served.ids()] == [
        "unfinished",
        "corrected",
    ]


@pytest.mark.parametrize("damage", ["", "[]", '{"format_version": 1, "segments": {"9": {}}}'])
def test_damaged_corrections_of_version_1_leave_the_original(serve, tmp_path, damage):
    restore_version_1(tmp_path, {})
    (file := next(tmp_path.glob("jobs/*/corrections-*"))).write_text(damage)
    served, id = serve(api_keys="ana: ana-key").using("ana-key"), file.parent.name
    for refusal in (served.content(id), served.patch(id, 1, {"id": 0, "text": "x"})):
        assert refusal.json()["error"]["code"] == "job_damaged" and "original=true" in refusal.text
    assert "garden" in served.content(id, original=True).text and file.read_text() == damage


@pytest.mark.parametrize(
    "given",
    [
        {"webhook_hosts": "example.com"},
        {"webhook_hosts": "https://example.com/hook"},
        {"webhook_secret": "hunter2"},
        {"webhook_secret": f"ana: {SECRET}, bob: {SECRET}"},
        {"database_url": "mysql://user:hunter2@host/db"},
    ],
)
def test_bad_settings_are_named_and_not_shown(given):
    with pytest.raises(InvalidSettings, match=r"webhook.[hs]|database.url") as error:
        load_settings(given)
    assert "hunter2" not in str(error.value)


def test_the_jobs_command_leaves_an_older_schema_to_the_server(either, serve, tmp_path):
    restore_version_1(tmp_path, either)
    variables = {f"ASR_{name.upper()}": value for name, value in either.items()}
    for _ in range(2):
        refused = run("jobs", "--data-dir", tmp_path, variables=variables)
        assert refused.returncode and "Start this release's server" in refused.stderr
    assert serve(**either).http.get(JOBS).is_success
    assert "job_" in run("jobs", "--data-dir", tmp_path, variables=variables).stdout
