from asr_server.models.base import Capabilities
from asr_server.models.checkpoints.checkpoint import Checkpoint
from asr_server.text.languages import NAMES

_CODES = (
    "ar yue zh cs da nl en tl fi fr de el hi hu id it ja ko mk ms fa pl pt ro ru es sv th tr vi"
)
# As the model spells them.
LANGUAGE_NAMES = {code: NAMES[code].title() for code in _CODES.split()} | {"tl": "Filipino"}


def recognises(checkpoint: Checkpoint) -> bool:
    return checkpoint.json("config.json").get("model_type") == "qwen3_asr"


def capabilities(checkpoint: Checkpoint) -> Capabilities:
    return Capabilities(
        languages=tuple(LANGUAGE_NAMES),
        window_seconds=30,
        embeddings_in_prompt=True,
        allows_float16=False,
    )
