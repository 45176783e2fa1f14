from asr_server.families.base import Capabilities
from asr_server.families.checkpoint import Checkpoint


def recognises(checkpoint: Checkpoint) -> bool:
    return checkpoint.json("outside.json").get("family") == "outside"


def capabilities(checkpoint: Checkpoint) -> Capabilities:
    return Capabilities(("en",), 15, embeddings_in_prompt=True, allows_float16=False)
