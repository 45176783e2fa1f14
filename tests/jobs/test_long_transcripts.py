"""An edit costs what it changes, and a read times nothing again."""

import random

import pytest

from asr_server.jobs.folder import Folder
from asr_server.transcripts.editing import corrections
from asr_server.transcripts.editing.corrections import Correction, corrected
from asr_server.transcripts.formats import stored
from asr_server.transcripts.formats.layout import Layout
from asr_server.transcripts.formats.render import render
from tests.support.jobs import spoken
from tests.support.speech import SENTENCES


def completed(served, model, repeats):
    model.transcript = spoken(SENTENCES * repeats, ["A", "B"])
    return served.work().ended(served.submit())["id"]


@pytest.mark.parametrize("repeats", [4, 40], ids=["in a thread", "in a process"])
@pytest.mark.slow
def test_edits_one_by_one_give_what_they_give_together(either, serve, model, repeats):
    id, chance, wanted = completed(served := serve(**either), model, repeats), random.Random(1), {}
    original = stored.read(served.content(id, response_format="verbose_json").content)
    count = len(original.segments)
    for revision, number in enumerate([0, 15, 16, 16, count - 1, *chance.sample(range(count), 9)]):
        text = f"Well, {chance.choice(SENTENCES)} Yes." if revision % 5 != 2 else ""
        answer = served.patch(id, revision, {"id": number, "text": text}).json()
        assert [each["text"] for each in answer["segments"]] == ([text] if text else [])
        wanted[number] = Correction(text=text)
        if revision == 7:
            next(served.folders()[0].glob("segments-*")).write_bytes(b"damaged")
    assert served.patch(id, 14, {"id": count, "text": "x"}).status_code == 400
    assert served.patch(id, 14, speakers={"A": "Al"}).json()["revision"] == 15
    for number in range(0, count, 2):
        wanted[number] = wanted.get(number, Correction()).model_copy(update={"speaker": "Al"})
    together = render(corrected(original, wanted), "verbose_json", Layout())
    assert served.content(id, response_format="verbose_json").text == together


def test_a_save_reads_no_whole_transcript_and_a_read_times_nothing(serve, model, monkeypatch):
    id = completed(served := serve(), model, 5)
    with monkeypatch.context() as patch:
        patch.delattr(Folder, "transcript")
        assert served.patch(id, 0, {"id": 40, "text": "An edit."}).is_success
    monkeypatch.delattr(corrections, "Retiming")
    assert "An edit." in served.content(id).text
