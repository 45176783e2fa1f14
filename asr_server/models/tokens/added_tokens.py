"""The tokens outside a tokenizer's BPE, read from whichever of its files list them."""

from pathlib import Path
from typing import NamedTuple

from asr_server.models.checkpoints.checkpoint import Checkpoint, read_json


class AddedToken(NamedTuple):
    id: int
    text: str
    special: bool  # transformers leaves these out of the text


def tokenizer_folder(checkpoint: Checkpoint, subfolder: str = "") -> Path:
    return checkpoint.tokenizer or checkpoint.folder / subfolder


def added_tokens(folder: Path) -> list[AddedToken]:
    """Read the added tokens. Each release of transformers has saved them in another way."""
    config = read_json(folder / "tokenizer_config.json")
    special = {
        entry["content"] if isinstance(entry, dict) else entry
        for file in (config, read_json(folder / "special_tokens_map.json"))
        for entry in file.get("additional_special_tokens") or ()
    }
    entries = [
        *(
            {"id": id, "content": text}
            for text, id in read_json(folder / "added_tokens.json").items()
        ),
        *({"id": id} | entry for id, entry in config.get("added_tokens_decoder", {}).items()),
        *read_json(folder / "tokenizer.json").get("added_tokens", ()),
    ]
    special |= {entry["content"] for entry in entries if entry.get("special")}
    ids = {entry["content"]: int(entry["id"]) for entry in entries}
    return [AddedToken(id, text, text in special) for text, id in ids.items()]
