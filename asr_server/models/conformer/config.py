"""What a conformer's files say about its shape. The two families differ in little else."""

from dataclasses import dataclass
from typing import Any, Literal

from asr_server.models.checkpoints.checkpoint import Checkpoint

Head = Literal["ctc", "rnnt", "tdt"]
HEADS: dict[str, Head] = {
    "granite_speech5_ctc": "ctc",
    "parakeet_ctc": "ctc",
    "parakeet_rnnt": "rnnt",
    "parakeet_tdt": "tdt",
}
WINDOW_SECONDS = 30
ROW = 1280  # samples in one row of the encoder's output: 80 ms
# With less quiet before it, the first word is often lost: by Granite, one time in five.
LEAD_ROWS = 3


@dataclass(frozen=True)
class Config:
    is_granite: bool
    head: Head
    encoder: dict[str, Any]  # transformers' `encoder_config`
    vocabulary_size: int  # with the blank
    blank: int
    durations: tuple[int, ...]  # the rows that a TDT head may move on by
    most_tokens_in_a_row: int  # of the encoder's, for a transducer

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> "Config":
        config = checkpoint.json("config.json")
        head = HEADS[config["model_type"]]
        return cls(
            is_granite=config["model_type"].startswith("granite"),
            head=head,
            encoder=config["encoder_config"],
            vocabulary_size=config["vocab_size"],
            blank=config["pad_token_id" if head == "ctc" else "blank_token_id"],
            durations=tuple(config["durations"]) if head == "tdt" else (),
            most_tokens_in_a_row=config.get("max_symbols_per_step", 10),
        )

    @property
    def layers(self) -> int:
        return int(self.encoder["num_hidden_layers"])

    @property
    def heads(self) -> int:
        return int(self.encoder["num_attention_heads"])

    @property
    def width(self) -> int:
        return int(self.encoder["hidden_size"])

    @property
    def halving_layers(self) -> list[int]:
        """Granite's layers that merge their rows in twos."""
        return list(self.encoder.get("subsample_layers", ()))

    @property
    def block(self) -> int:
        """Rows attend to each other within blocks of this many. For Parakeet, that is a window."""
        return int(self.encoder.get("context_size", WINDOW_SECONDS * 16_000 // ROW + LEAD_ROWS + 1))

    @property
    def reach(self) -> int:
        """The rows that the depthwise convolution sees on each side."""
        return int(self.encoder["conv_kernel_size"]) // 2
