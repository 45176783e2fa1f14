"""/v1/models"""

from typing import Literal

from fastapi import APIRouter
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field

from asr_server.options import Quality
from asr_server.pool.model import Model as Served
from asr_server.pool.pool import Pool
from asr_server.server.errors import ERROR_RESPONSES


class Model(BaseModel):
    id: str = Field(examples=["openai/whisper-small"])
    object: Literal["model"] = "model"
    created: int
    owned_by: str = "asr-server"
    root: str = Field(description="The checkpoint behind a preset or a hosted name")
    revision: str
    earlier_revision: str | None = Field(description="What older releases call a folder's revision")
    automatic: bool = Field(description="Whether the server chose the checkpoint by default")
    preset: str | None = Field(description="A digest of a preset's defaults")
    quality: Quality = Field(description="For requests that choose none")
    languages: list[str]
    translation: bool
    translator: str | None = Field(description="What translates where no listed model can")
    word_times: bool
    itn_switch: bool = Field(description="Whether `itn=false` has it write numbers as words")
    speaker_model: str | None = Field(description="The setting, where the operator chose one")


class ModelList(BaseModel):
    object: Literal["list"] = "list"
    data: list[Model]


def model_routes(pool: Pool) -> APIRouter:
    router = APIRouter(prefix="/v1/models", tags=["Models"], responses=ERROR_RESPONSES)

    def describe(name: str, model: Served) -> Model:
        target = pool.names.find(name)
        return Model(
            id=name,
            created=model.created,
            root=model.name,
            revision=model.revision,
            earlier_revision=model.earlier_revision,
            automatic=target.automatic,
            preset=target.preset.digest if target.preset else None,
            quality=pool.quality(name),
            languages=list(model.capabilities.languages),
            translation=model.capabilities.translates,
            translator=pool.translator_name,
            word_times=model.capabilities.word_times,
            itn_switch=model.capabilities.itn_switch,
            speaker_model=model.speaker_model.name,
        )

    @router.get("")
    async def list_models() -> ModelList:
        """The default model first, then the others, then the presets."""
        return ModelList(data=[describe(name, pool.find(name)) for name in pool.names.listed])

    @router.get("/{name:path}")
    async def retrieve_model(name: str) -> Model:
        """The translator is described too, and is fetched first if it must be."""
        if name == pool.translator_name:
            translator = await run_in_threadpool(pool.find, "", True)
            return describe("", translator).model_copy(update={"id": name})
        return describe(name, pool.find(name))

    return router
