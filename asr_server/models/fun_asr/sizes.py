"""The sizes of Fun-ASR's networks."""

from dataclasses import dataclass

BINS, STACK = 80, 7  # a row of features is so many frames of so many bins
WIDTH = BINS * STACK


@dataclass(frozen=True)
class EncoderSize:
    """Named as in the original config. The defaults are Nano's."""

    output_size: int = 512
    attention_heads: int = 4
    linear_units: int = 2048
    num_blocks: int = 50
    tp_blocks: int = 20
    kernel_size: int = 11


@dataclass(frozen=True)
class AdaptorSize:
    llm_dim: int = 1024
    ffn_dim: int = 2048
    n_layer: int = 2
    attention_heads: int = 8


@dataclass(frozen=True)
class CtcSize:
    decoder: AdaptorSize
    classes: int
