"""faster-whisper behind the least HTTP that lets it be measured like the others.

Runs in the peers' environment: int8, greedy unless asked for beams, and batched with its VAD for
long files.
"""

import argparse
import threading
from typing import Annotated

import uvicorn
from fastapi import FastAPI, Form, UploadFile
from faster_whisper import BatchedInferencePipeline, WhisperModel, decode_audio

parser = argparse.ArgumentParser()
parser.add_argument("model")
parser.add_argument("--host")
for flag in ("--port", "--workers", "--threads"):
    parser.add_argument(flag, type=int)
given = parser.parse_args()
model = WhisperModel(
    given.model, compute_type="int8", cpu_threads=given.threads, num_workers=given.workers
)
turns = threading.Semaphore(given.workers + 1)
app = FastAPI()


@app.get("/health")
def health():
    return {}


@app.post("/v1/audio/transcriptions")
def transcribe(
    file: UploadFile,
    language: Annotated[str | None, Form()] = None,
    beam_size: Annotated[int, Form()] = 1,
):
    options = {
        "language": language,
        "beam_size": beam_size,
        "temperature": 0,
        "without_timestamps": True,
    }
    with turns:
        audio = decode_audio(file.file)
        if len(audio) > 30 * 16_000:
            segments, _ = BatchedInferencePipeline(model).transcribe(audio, batch_size=8, **options)
        else:
            segments, _ = model.transcribe(audio, **options)
        return {"text": "".join(segment.text for segment in segments)}


uvicorn.run(app, host=given.host, port=given.port, log_level="warning")
