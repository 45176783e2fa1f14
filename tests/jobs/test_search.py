import pytest
import sqlalchemy as sa

from asr_server.jobs import database, passages, search
from asr_server.text.search_terms import terms
from asr_server.text.words import split_words
from tests.support.jobs import JOBS, spoken
from tests.support.server import wait_for

SAID = {
    "Budget_2024-final.mp3": ["We met at the Café Müller.", "It’s near the old station."],
    "会议.wav": ["今天天气很好。", "회의를 시작합니다."],
    "talk.wav": ["كَتَبَ الوَلَدُ.", "The station is new."],
}


@pytest.fixture
def served(serve, model, either):
    served = serve(**either)
    for name, sentences in SAID.items():
        model.transcript = spoken(sentences)
        served.http.patch(
            f"{JOBS}/{served.completed()}", json={"filename": name}
        ).raise_for_status()
    return served


def found(served, q, **query):
    return served.http.get(JOBS, params={"q": q} | query).raise_for_status().json()["data"]


def names(served, q, **query):
    return [list(SAID).index(job["filename"]) for job in found(served, q, **query)]


def test_names_and_speech_are_found_in_any_script_and_the_query_stays_text(served):
    expected = {
        "cafe MULLER": [0], "it's": [0], "Müller. It's": [0], "bud 2024": [0], "station": [2, 0],
        "天气": [1], "气天": [], "会议": [1], "회의": [1], "كتب": [2], "cafe new": [],
        'station" OR "x': [], "station*": [2, 0], "') --\0": [], "station & !new": [2],
    }  # fmt: skip
    assert {q: names(served, q) for q in expected} == expected
    [job] = found(served, "old station")
    assert job["hits"] == [{"segment": 1, "text": SAID[job["filename"]][1], "start": 4, "end": 4.8}]
    assert served.http.get(JOBS, params={"q": " ".join(map(str, range(99)))}).status_code == 400


@pytest.mark.parametrize("at_a_time", [1, 200])
def test_results_come_in_pages(served, monkeypatch, at_a_time):
    monkeypatch.setattr(search, "AT_A_TIME", at_a_time)
    assert names(served, "station") == [2, 0]
    [first] = found(served, "station", limit=1)
    assert names(served, "station", after=first["id"]) == [0]
    assert names(served, "station", order="asc") == [0, 2]
    assert names(served, "station", status="failed") == []


def test_a_job_is_found_under_its_present_status_only(serve, either):
    served = serve(**either)
    cancelled, waiting = (served.submit().json()["id"] for _ in range(2))
    for id in (cancelled, waiting):
        served.http.patch(f"{JOBS}/{id}", json={"filename": "call.wav"}).raise_for_status()

    def by_status():
        statuses = ("queued", "cancelled", "completed")
        return [[job["id"] for job in found(served, "call", status=each)] for each in statuses]

    assert by_status() == [[waiting, cancelled], [], []]
    served.http.post(f"{JOBS}/{cancelled}/cancel").raise_for_status()
    wait_for(lambda: served.work().job(waiting)["finished_at"])
    assert by_status() == [[], [cancelled], [waiting]]


def test_a_waiting_job_from_schema_4_is_found_by_its_status(serve, either, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(database, "MIGRATIONS", database.MIGRATIONS[:4])
        earlier.setattr(search, "_tags", lambda owner, status: [f"owner {owner}"])
        served = serve(**either)
        served.http.patch(f"{JOBS}/{served.submit().json()['id']}", json={"filename": "call.wav"})
        assert found(served, "call")
        served.close()
    assert found(serve(**either), "call", status="queued")


def test_a_search_among_failed_jobs_does_not_read_the_completed_ones(served, monkeypatch):
    monkeypatch.setattr(search, "AT_A_TIME", 1)
    names(served, "station")
    statements, engine = [], served.service.store.engine
    sa.event.listen(
        engine, "before_cursor_execute", lambda _, __, sql, *rest: statements.append(sql)
    )
    assert names(served, "station", status="failed") == []
    assert sum("MATCH" in sql or "@@" in sql for sql in statements) == 1


def test_the_index_follows_corrections_and_deletion(served):
    url = f"{JOBS}/{found(served, 'cafe')[0]['id']}"
    edit = {"revision": 0, "segments": [{"id": 0, "text": "We met at the zoo."}]}
    served.http.patch(f"{url}/content", json=edit)
    assert (names(served, "cafe"), names(served, "zoo")) == ([], [0])
    served.http.delete(url)
    served.service.eraser.compact()
    assert names(served, "station") == [2]
    stored = b"".join(
        file.read_bytes() for file in served.settings.data_folder.glob("jobs.sqlite*")
    )
    assert b"zoo" not in stored and "Müller".encode() not in stored
    assert passages.digest("zoo").encode()[2:] not in stored  # the index shares terms' beginnings


@pytest.mark.parametrize("text", ["ทำงาน", "น้ำ", "ຄຳ", "हिन्दी", "회의록"])
def test_a_word_has_the_same_terms_whole_and_as_the_model_divides_it(text):
    assert [term for word in split_words(text) for term in terms(word)] == terms(text)


def test_a_key_finds_only_its_own(serve, either):
    served = serve(api_keys=["ana: a", "bob: b"], **either)
    served.http.headers["Authorization"] = "Bearer a"
    served.completed()
    assert found(served, "morning")
    served.http.headers["Authorization"] = "Bearer b"
    assert not found(served, "morning")


def test_a_renamed_key_finds_what_it_found_before(serve, either):
    served = serve(api_keys=["ana: a"], **either)
    served.http.headers["Authorization"] = "Bearer a"
    served.completed()
    before = found(served, "morning")
    served.close()
    served = serve(api_keys=["anna: a"], **either)
    served.http.headers["Authorization"] = "Bearer a"
    assert found(served, "morning") == before != []
