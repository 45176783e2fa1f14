"""CAM++, the speaker embedding model of 3D-Speaker (Wang and others, 2023).

Clips are laid end to end, with zeros between them, so that short ones still fill a matrix. Each
gets the embedding that it would get alone.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F
from torchaudio.compliance import kaldi

_BLOCKS = ((12, 1), (24, 2), (16, 2))  # layers and dilation
_GAP = 4  # frames between clips: as far as any convolution reaches
_SEGMENT = 100  # rows over which the local context is averaged
_ROUNDING = 64  # frames. The CPU's kernels are compiled and kept for each shape


class _Affine(NamedTuple):
    weight: Tensor
    bias: Tensor


class _Layer(NamedTuple):
    norm: _Affine
    bottleneck: _Affine
    taps: Tensor  # the three taps of the local convolution, one under the other
    squeeze: _Affine
    excite: _Affine


class _Packing:
    """Where each clip lies. A frame is 10 ms, and a row of the later layers is two frames."""

    def __init__(self, features: Sequence[Tensor]) -> None:
        def packed(parts: Sequence[Tensor]) -> Tensor:
            gapped = torch.cat([F.pad(part, (0, 0, 0, len(part) % 2 + _GAP)) for part in parts])
            return F.pad(gapped, (0, 0, 0, -len(gapped) % _ROUNDING))

        self.frames = packed(features)
        frame_numbers = [torch.arange(len(f), device=f.device)[:, None] for f in features]
        clips = packed([torch.full_like(n, clip) for clip, n in enumerate(frame_numbers, 1)])[:, 0]
        self.frame_mask = clips > 0
        clips, segments = clips[::2], packed(frame_numbers)[::2, 0] // (2 * _SEGMENT)
        self.row_mask = (clips > 0)[:, None]
        # A context is shared by the rows of one segment of one clip.
        pairs, self.context_of_row = torch.stack([clips, segments], 1).unique(
            dim=0, return_inverse=True
        )
        in_clip = pairs[:, :1] == clips
        self.to_contexts = _means(in_clip) + _means(in_clip & (pairs[:, 1:] == segments))
        self.in_clip = torch.arange(1, len(features) + 1, device=clips.device)[:, None] == clips


class CamPlusPlus:
    width = 192

    def __init__(self, file: Path, device: torch.device) -> None:
        self._state = torch.load(file, device, weights_only=True)
        self._stem = self._folded("head.conv1", "head.bn1")
        self._residuals = [
            [self._folded(f"{block}.conv{n}", f"{block}.bn{n}") for n in (1, 2)]
            + [self._folded(f"{block}.shortcut.0", f"{block}.shortcut.1") for _ in range(1 - place)]
            for layer in (1, 2)
            for place in (0, 1)
            for block in [f"head.layer{layer}.{place}"]
        ]
        self._last = self._folded("head.conv2", "head.bn2")
        self._tdnn = self._folded("xvector.tdnn.linear", "xvector.tdnn.nonlinear.batchnorm")
        self._blocks = [
            [self._layer(f"xvector.block{block}.tdnnd{n + 1}") for n in range(count)]
            for block, (count, _) in enumerate(_BLOCKS, 1)
        ]
        self._transits = [
            (self._norm(f"{name}.nonlinear.batchnorm"), self._weight(f"{name}.linear"))
            for name in (f"xvector.transit{block}" for block in (1, 2, 3))
        ]
        self._out_norm = self._norm("xvector.out_nonlinear.batchnorm")
        self._dense = self._folded("xvector.dense.linear", "xvector.dense.nonlinear.batchnorm")
        del self._state

    def __call__(self, clips: Sequence[Tensor]) -> Tensor:
        """Samples within ±1, to (clips, 192)."""
        features = [kaldi.fbank(clip[None], num_mel_bins=80) for clip in clips]
        packing = _Packing([frames - frames.mean(0) for frames in features])
        x = self._head(packing)
        for layers, (_, dilation), (norm, weight) in zip(
            self._blocks, _BLOCKS, self._transits, strict=True
        ):
            x = F.linear(_activated(_dense_block(x, layers, dilation, packing), norm), weight)
        x, members = _activated(x, self._out_norm), packing.in_clip
        mean, counts = _means(members) @ x, members.sum(1, keepdim=True)
        variance = members.float() @ (x - members.T.float() @ mean).square() / (counts - 1)
        return F.linear(torch.cat([mean, variance.sqrt()], 1), *self._dense)

    def _head(self, packing: _Packing) -> Tensor:
        """Convolutions over frequency and time, and then one over time alone: (rows, 128)."""
        mask = packing.frame_mask.float()
        x = packing.frames.T[None, None].contiguous(memory_format=torch.channels_last)
        x = F.conv2d(x, *self._stem, padding=1).relu_().mul_(mask)
        for first, second, *shortcut in self._residuals:
            stride = (1 + len(shortcut), 1)
            inner = F.conv2d(x, *first, stride, padding=1).relu_().mul_(mask)
            x = F.conv2d(x, *shortcut[0], stride) if shortcut else x
            x = F.conv2d(inner, *second, padding=1).add_(x).relu_().mul_(mask)
        x = F.conv2d(x, *self._last, (2, 1), padding=1).relu_().mul_(mask)
        return F.conv1d(x.flatten(1, 2), *self._tdnn, stride=2, padding=2)[0].T.relu()

    def _layer(self, name: str) -> _Layer:
        squeeze, excite = (
            _Affine(self._weight(linear), self._state[f"{linear}.bias"])
            for linear in (f"{name}.cam_layer.linear1", f"{name}.cam_layer.linear2")
        )
        return _Layer(
            self._norm(f"{name}.nonlinear1.batchnorm"),
            self._folded(f"{name}.linear1", f"{name}.nonlinear2.batchnorm"),
            self._weight(f"{name}.cam_layer.linear_local").permute(2, 0, 1).flatten(0, 1),
            squeeze,
            excite,
        )

    def _weight(self, name: str) -> Tensor:
        """A convolution of width 1 becomes a matrix."""
        weight: Tensor = self._state[f"{name}.weight"]
        return weight.squeeze(2) if weight.dim() == 3 else weight

    def _norm(self, name: str) -> _Affine:
        state = self._state
        scale = state.get(f"{name}.weight", 1) / (state[f"{name}.running_var"] + 1e-5).sqrt()
        return _Affine(scale, state.get(f"{name}.bias", 0) - state[f"{name}.running_mean"] * scale)

    def _folded(self, name: str, norm: str) -> _Affine:
        """A layer together with the batch normalisation that follows it."""
        weight, (scale, shift) = self._weight(name), self._norm(norm)
        return _Affine(weight * scale.view(-1, *[1] * (weight.dim() - 1)), shift)


def _dense_block(x: Tensor, layers: list[_Layer], dilation: int, packing: _Packing) -> Tensor:
    """Each layer reads the outputs of all those before it."""
    growth = len(layers[0].excite.bias)
    whole = F.pad(x, (0, growth * len(layers)))
    to_contexts, mask = packing.to_contexts, packing.row_mask.float()
    for layer in layers:
        width = len(layer.norm.bias)
        inner = F.linear(_activated(whole[:, :width], layer.norm), *layer.bottleneck)
        inner = inner.relu_().mul_(mask)
        before, local, after = F.linear(inner, layer.taps).chunk(3, 1)
        local[dilation:] += before[:-dilation]
        local[:-dilation] += after[dilation:]
        context = F.linear(to_contexts @ inner, *layer.squeeze).relu_()
        gates = F.linear(context, *layer.excite).sigmoid_()
        whole[:, width : width + growth] = local * gates[packing.context_of_row]
    return whole


def _activated(x: Tensor, norm: _Affine) -> Tensor:
    return torch.addcmul(norm.bias, x, norm.weight).relu_()


def _means(members: Tensor) -> Tensor:
    """A matrix that averages the rows that each line of `members` marks."""
    return members / members.sum(1, keepdim=True)
