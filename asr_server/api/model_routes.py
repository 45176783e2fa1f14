"""/v1/models"""

from typing import Literal

from fastapi import APIRouter
from pydantic import BaseModel, Field

from asr_server.api.errors import ERROR_RESPONSES
from asr_server.pipeline.catalog import Catalog


class Model(BaseModel):
    id: str = Field(examples=["openai/whisper-small"])
    object: Literal["model"] = "model"
    created: int
    owned_by: str = "asr-server"
    root: str = Field(description="The checkpoint behind a preset or a hosted name")
    revision: str
    preset: str | None = Field(description="A digest of a preset's defaults")
    languages: list[str]
    translation: bool
    word_times: bool


class ModelList(BaseModel):
    object: Literal["list"] = "list"
    data: list[Model]


def model_routes(catalog: Catalog) -> APIRouter:
    router = APIRouter(prefix="/v1/models", tags=["Models"], responses=ERROR_RESPONSES)

    def describe(name: str) -> Model:
        entry = catalog.find(name)
        transcriber = entry.transcriber
        return Model(
            id=name,
            created=transcriber.created,
            root=transcriber.checkpoint.name,
            revision=transcriber.checkpoint.revision,
            preset=entry.preset.digest if entry.preset else None,
            languages=list(transcriber.capabilities.languages),
            translation=transcriber.capabilities.translates,
            word_times=transcriber.capabilities.word_times,
        )

    @router.get("")
    async def list_models() -> ModelList:
        """The default model first, then the others, then the presets."""
        return ModelList(data=list(map(describe, catalog.entries)))

    @router.get("/{name:path}")
    async def retrieve_model(name: str) -> Model:
        return describe(name)

    return router
