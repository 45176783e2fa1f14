"""Keys that come, go and change their names, and `asr-server jobs`."""

import pytest

from asr_server.cli.main import main
from asr_server.server.jobs import orders
from tests.support.jobs import JOBS
from tests.support.server import wait_for


@pytest.fixture
def keys(tmp_path):
    return tmp_path / "keys.txt"


@pytest.fixture
def command(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("asr_server.system.logs.configure", lambda *arguments: None)
    monkeypatch.setattr("signal.signal", lambda *arguments: None)

    def run(*arguments, status=0):
        assert main(["jobs", "--data-dir", str(tmp_path), *map(str, arguments)]) == status
        return "".join(capsys.readouterr())

    return run


def test_a_key_sees_only_its_own_jobs(either, serve):
    served = serve(api_keys=["one", "two", "ana: old", "ana: new"], **either)
    ids = {key: served.submit(key).json()["id"] for key in ("one", "two", "old", "new")}
    assert len(set(ids.values())) == 3 and ids["old"] == ids["new"]
    assert served.using("two").ids() == [ids["two"]]
    for call in ("GET ", "GET /content", "GET /audio", "POST /cancel", "POST /retry", "DELETE "):
        method, _, end = call.partition(" ")
        assert served.http.request(method, f"{JOBS}/{ids['one']}{end}").status_code == 404
    del served.http.headers["Authorization"]
    assert served.http.get(JOBS).status_code == 401


def test_a_key_keeps_its_jobs_whatever_it_is_called(either, serve, keys):
    keys.write_text("a\nb")
    served = serve(api_keys_file=keys, **either)
    a, b = ([served.submit(key).json()["id"]] for key in "ab")

    def seen(lines, asking="ab"):
        keys.write_text(lines)
        return [served.using(key).ids() for key in asking]

    assert seen("ana: a\nbo: b") == seen("bo: a\nana: b") == seen("a\nbob: b") == [a, b]
    assert seen("team: a\nteam: b") == [b + a, b + a]
    assert seen("ana: a\nteam: b") == [a, b]
    assert seen("ana: new\nteam: b", ["new"]) == [a]  # a key is replaced
    served.close()
    keys.write_text("anna: new\nana: stranger")
    served = serve(api_keys_file=keys, **either)
    assert [served.using(key).ids() for key in ("stranger", "new")] == [[], a]


def test_a_key_that_is_renamed_during_an_upload_keeps_that_job(serve, keys, monkeypatch):
    keys.write_text("ana: a")
    served, order_in = serve(api_keys_file=keys), orders.order_in

    def renamed_meanwhile(*arguments):
        keys.write_text("anna: a\nana: stranger")
        assert served.http.get(JOBS, headers={"Authorization": "Bearer a"}).is_success
        return order_in(*arguments)

    monkeypatch.setattr(orders, "order_in", renamed_meanwhile)
    id = served.submit("a").json()["id"]
    assert [served.using(key).ids() for key in ("a", "stranger")] == [[id], []]


def test_the_operator_lists_hands_over_and_erases(serve, keys, command, caplog):
    keyless = serve()
    first, second, third = (keyless.submit().json()["id"] for _ in range(3))
    keyless.close()
    keys.write_text("ana: a\nb")
    served = serve(api_keys_file=keys)
    assert served.using("a").ids() == [] and "no owner: 3, of '@keyless'" in caplog.text
    rows = [line.split("\t")[:3] for line in command().splitlines()[1:]]
    assert rows == [[id, "@keyless", "queued"] for id in (first, second, third)]
    command("hand-over", first, "--to", "unnamed", "--api-keys-file", keys)
    command("erase", second)
    command("hand-over", "--owner", "@keyless", "--to", "ana")
    assert [served.using(key).ids() for key in "ab"] == [[third], [first]]
    wait_for(lambda: served.service.store.find(third).key_digest)
    keys.write_text("anna: a\nb")
    assert served.using("a").ids() == [third]
    command("erase", "--owner", "anna")
    assert [folder.name for folder in served.folders()] == [first]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["erase"], "Name the jobs"),
        (["erase", "job_1"], "There is no job"),
        (["erase", "--owner", "al"], "@keyless"),
        (["hand-over", "--owner", "@keyless"], "--to"),
        (["hand-over", "--owner", "@keyless", "--to", "a: b"], "--to"),
        (["--data-dir", "/nowhere"], "No jobs are stored"),
    ],
)
def test_a_mistaken_command_changes_nothing(serve, command, arguments, said):
    served = serve()
    id = served.submit().json()["id"]
    assert said in command(*arguments, status=2) and served.ids() == [id]
