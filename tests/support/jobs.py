"""The server in this process, with a stand-in for the model, so that a test can inject faults."""

import io
from dataclasses import replace
from types import SimpleNamespace

from fastapi.testclient import TestClient

from asr_server.jobs.jobs import Jobs
from asr_server.pool.admission import Admission
from asr_server.pool.pool import Pool
from asr_server.server.app import create_app
from asr_server.settings import Settings
from asr_server.text.words import split_words
from asr_server.transcript import SAMPLE_RATE, Segment, Token, Transcript, Word
from tests.support.server import MODEL, wait_for

JOBS = "/v1/audio/jobs"
WORD = SAMPLE_RATE * 2 // 5


def spoken(sentences, speakers=(None,)):
    """A transcript with a segment for each sentence, and a pause of one word after it."""
    segments, start = [], 0
    for number, text in enumerate(sentences):
        speaker, texts = speakers[number % len(speakers)], split_words(text)
        times = range(start, start + WORD * len(texts), WORD)
        words = (
            Word(at, at + WORD, own, 0.5, speaker) for at, own in zip(times, texts, strict=True)
        )
        tokens = tuple(Token(1000, own.encode(), -0.123456789) for own in texts)
        segment = Segment(start, times.stop, text, "en", tokens, 0, 0, "stop", tuple(words))
        segments.append(replace(segment, speaker=speaker))
        start = times.stop + WORD
    return Transcript(tuple(segments), start)


class StandIn:
    """In place of the pipeline. It raises its `faults`, one a run, and then gives its text."""

    def __init__(self):
        self.faults, self.runs = [], []
        self.transcript = spoken(["Good morning.", "How are you?"])

    async def transcribe(self, model, file, options, warnings, *how):
        self.runs.append(SimpleNamespace(options=options, audio=file.read()))
        if self.faults:
            raise self.faults.pop(0)
        return replace(self.transcript, model=model.checkpoint.name, warnings=tuple(warnings))


class Served:
    """Jobs stay queued until `work` is called."""

    def __init__(self, stack, **given):
        self.settings = Settings(**{"model": MODEL} | given)
        self.pool = Pool(self.settings)
        self.jobs = Jobs(self.pool, self.settings)
        app = create_app(self.pool, Admission(self.pool, self.settings), self.jobs, self.settings)
        self.http = stack.enter_context(TestClient(app))
        stack.callback(self.close)

    def close(self):
        self.http.portal.call(self.jobs.close)

    def work(self, slots=4):
        for model in self.pool.models:
            model.is_resting, model.workers[0].ready = True, SimpleNamespace(slots=slots)
        return self

    def using(self, key):
        self.http.headers["Authorization"] = f"Bearer {key}"
        return self

    @property
    def service(self):
        return self.http.portal.call(self.jobs.service)

    def submit(self, key="", **fields):
        headers = {"Authorization": f"Bearer {key}", "Idempotency-Key": "same"} if key else {}
        files = {"file": io.BytesIO(b"audio")}
        return self.http.post(JOBS, files=files, data=fields, headers=headers)

    def job(self, id):
        return self.http.get(f"{JOBS}/{id}").json()

    def ids(self):
        return [job["id"] for job in self.http.get(JOBS).json()["data"]]

    def ended(self, response):
        assert response.status_code == 202, response.text
        return wait_for(lambda: (job := self.job(response.json()["id"]))["finished_at"] and job)

    def completed(self):
        return self.work().ended(self.submit())["id"]

    def content(self, id, **query):
        return self.http.get(f"{JOBS}/{id}/content", params={"response_format": "text"} | query)

    def patch(self, id, revision, *segments, **more):
        edit = {"revision": revision, "segments": segments} | more
        return self.http.patch(f"{JOBS}/{id}/content", json=edit)

    def folders(self):
        return list(self.settings.data_dir.glob("jobs/job_*"))
