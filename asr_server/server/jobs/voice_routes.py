"""/v1/audio/speakers"""

from typing import Any, Literal

from fastapi import APIRouter
from fastapi import Request as HttpRequest
from pydantic import BaseModel
from starlette.datastructures import FormData, UploadFile

from asr_server.diarization.samples import sample_of
from asr_server.errors import InvalidOption
from asr_server.jobs.job import Voice
from asr_server.jobs.jobs import Jobs
from asr_server.jobs.threads import blocking
from asr_server.options import Options
from asr_server.server.errors import ERROR_RESPONSES
from asr_server.server.uploads import Uploads
from asr_server.settings import Settings
from asr_server.text.words import tidy

MOST_NAME_CHARACTERS = 100
_FIELDS: dict[str, Any] = {
    "name": {"type": "string"},
    "file": {"type": "string", "format": "binary", "description": "The person speaking alone"},
    "job": {
        "type": "string",
        "description": "In place of `file`: a job with a speaker of that name",
    },
}
_SCHEMA = {"type": "object", "required": ["name"], "properties": _FIELDS}
_FORM = {"requestBody": {"required": True, "content": {"multipart/form-data": {"schema": _SCHEMA}}}}


class VoiceList(BaseModel):
    object: Literal["list"] = "list"
    data: list[Voice]


class DeletedVoice(BaseModel):
    id: str
    object: Literal["audio.speaker.deleted"] = "audio.speaker.deleted"
    deleted: Literal[True] = True


def voice_routes(jobs: Jobs, uploads: Uploads, settings: Settings) -> APIRouter:
    router = APIRouter(prefix="/v1/audio/speakers", tags=["Speakers"], responses=ERROR_RESPONSES)

    @router.post("", status_code=201, openapi_extra=_FORM)
    async def remember_voice(http: HttpRequest) -> Voice:
        """Store a voice. This key's later recordings with speakers then use its name."""
        service, caller = await jobs.service(), http.state.caller
        async with uploads.fields(http) as form:
            name, file, job_id = _name_in(form), form.get("file"), form.get("job")
            if isinstance(file, UploadFile):
                sample = await blocking(sample_of, file.file, Options(), settings.audio_limits)
            elif isinstance(job_id, str):
                with service.reaching():
                    sample = await service.transcripts.sample(
                        caller.owner, job_id, name, settings.audio_limits
                    )
            else:
                raise InvalidOption("Send a file of the person speaking, or name a job.", "file")
        return await service.call(service.voices.add, caller, name, sample)

    @router.get("")
    async def list_voices(http: HttpRequest) -> VoiceList:
        service = await jobs.service()
        return VoiceList(data=await service.call(service.voices.of, http.state.caller.owner))

    @router.delete("/{speaker_id}")
    async def delete_voice(http: HttpRequest, speaker_id: str) -> DeletedVoice:
        """Erase the voice. Transcripts keep the name."""
        service = await jobs.service()
        await service.call(service.erase_voice, http.state.caller.owner, speaker_id)
        return DeletedVoice(id=speaker_id)

    return router


def _name_in(form: FormData) -> str:
    name = form.get("name")
    if not isinstance(name, str) or not 0 < len(tidy(name)) <= MOST_NAME_CHARACTERS:
        raise InvalidOption(f"Send a name of 1 to {MOST_NAME_CHARACTERS} characters.", "name")
    return tidy(name)
