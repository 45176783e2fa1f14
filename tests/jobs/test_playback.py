import io
import time

import httpx
import numpy as np
import soundfile

from asr_server.jobs import playback
from asr_server.jobs.job import Job
from tests.support.media import encode
from tests.support.server import started_stand_in
from tests.support.speech import SENTENCES, talk


def test_a_link_opens_one_job_s_audio_by_ranges_with_no_key():
    speech = talk(SENTENCES[:4])
    alac = encode(speech, format="ipod", codec="alac")
    with started_stand_in(variables={"ASR_API_KEYS": "secret"}) as server:
        server.wait_until_ready("secret")
        job, other = (server.ended(server.submit(alac))["id"] for _ in range(2))
        url = f"{server.url}/v1/audio/jobs/{job}/playback"
        token = server.http.post(url).json()["token"]

        def get(url=url, span="", **query):
            headers = {"Range": f"bytes={span}"} if span else {}
            return httpx.get(url, params={"token": token} | query, headers=headers)

        assert get(span="10-19").content == alac[10:20] and httpx.post(url).status_code == 401
        end = get(span="300000-", wav=True)
        whole = get(wav=True).content
        assert end.status_code == 206 and end.content == whole[300_000:]
        np.testing.assert_allclose(
            soundfile.read(io.BytesIO(whole))[0][: len(speech) - 16], speech[:-16], atol=1e-3
        )
        assert get(span=f"{len(whole)}-", wav=True).status_code == 416
        assert get(url.replace(job, other)).status_code == get(token="é²").status_code == 403
        server.http.delete(f"/v1/audio/jobs/{job}")
        assert get(wav=True).status_code == 403


def test_a_link_expires_and_ends_with_its_key():
    job = Job.model_construct(status="completed", attempt="random", key_digest="one")
    assert playback.is_valid(token := playback.token_for(job), job)
    assert not playback.is_valid(token, job.model_copy(update={"key_digest": "another"}))
    assert not playback.is_valid(playback.token_for(job, int(time.time()) - 1), job)
