"""Take out of each channel what it only picks up from another: crosstalk, or a loudspeaker.

The work is on power spectra, a few seconds at a time. A filter on the samples would cancel more,
but only while the room, the clocks and the codec stay exactly as they are.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from asr_server.audio.mix import SILENCE_LEVEL
from asr_server.audio.window import FRAME, Samples, runs

HOP = FRAME // 2  # samples in a step: 16 ms
CONTEXT = 128 * HOP  # samples that are heard on each side of a block
LONGEST_DELAY = 32  # steps (0.5 s), either way: tracks that were joined later may be out of step
BANDS = (0, 8, 14, 24, 48, 80, 128, FRAME // 2 + 1)  # bins. A loudspeaker colours the sound
FEWEST_PEAKS = 8  # from which a gain is taken
HIGH = 85  # percentile of the gains. An echo suppressor lets bleed through only at times
RING = 0.75  # of an echo's power is left after a step: a room that rings for 0.8 s
# A bin is the channel's own if it has MARGIN times the power that a high gain would give bleed, or
# CEILING times that of the bleed's source. Echoes seldom add up to so much, so a small share of
# such bins shows a second voice.
MARGIN, CEILING, OWN_SHARE = 20, 4, 0.07
ABOVE_NOISE = 6  # times a bin's steady power, which noise seldom reaches
RUMBLE = 4  # bins, up to 110 Hz: noise there hides no voice, and is too unsteady to tell from one
REACH = 8  # steps on each side, over which a share or a level is judged
SHORTEST_OWN, HANGOVER, LONGEST_LULL = 6, 8, 60  # steps
FIRST_FAVOURED = 1.5  # in power, so that a sound that is as loud in two channels stays in one
SURE_SHARE, SURE_LEAD = 0.15, 2.5  # with less of both, the sound may be another channel's
OVERSUBTRACTION, SOFTEST_GAIN = 2, 0.2  # for bleed under the channel's own voice

_TAPER = np.sin(np.pi * (np.arange(FRAME) + 0.5) / FRAME).astype(np.float32)
_SILENCE = SILENCE_LEVEL**2 * FRAME  # in a bin's power

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Separation:
    """A block with each channel's bleed taken out. The other arrays are (channels, steps)."""

    samples: Samples
    power: Samples  # above the steady noise, where the sound is the channel's own, and else 0
    is_doubtful: Mask  # it was taken for the channel's own, and another has much the same


class _Bleed(NamedTuple):
    """The power that reaches each channel from the others."""

    likely: Samples  # (channels, steps, bins)
    most: Samples  # the same, at the very most
    lead: Samples  # (channels, steps): the channel's power, over that of the loudest source


def separated(blocks: Iterable[Samples]) -> Iterator[Separation]:
    """Separate consecutive blocks of (channels, samples). All but the last are whole frames."""
    before = None
    for block, following in pairwise(chain(blocks, [None])):
        assert block is not None
        nothing, length = block[:, :0], block.shape[1]
        before = nothing if before is None else before[:, -CONTEXT:]
        heard = np.hstack([before, block, nothing if following is None else following[:, :CONTEXT]])
        found, start = _separation(heard), before.shape[1]
        steps = slice(start // HOP, (start + length) // HOP)
        yield Separation(
            found.samples[:, start : start + length],
            found.power[:, steps],
            found.is_doubtful[:, steps],
        )
        before = block


def _separation(samples: Samples) -> Separation:
    spectra = _spectra(samples)
    power = np.square(np.abs(spectra))  # (channels, steps, bins)
    noise = _steady_noise(power)
    sound = (power - ABOVE_NOISE * noise).clip(0)
    sound[..., :RUMBLE] = 0
    bleed = _expected_bleed(power, noise, sound)
    level = _around(sound.sum(axis=2))
    is_audible = level > noise[..., RUMBLE:].sum(axis=2)
    share = _around((sound * (power > bleed.most)).sum(axis=2)) / (level + _SILENCE)
    is_own = is_audible & ((share > OWN_SHARE) | (bleed.lead > 1))
    is_touched = _around(bleed.most.sum(axis=2)) > _around(power[..., RUMBLE:].sum(axis=2))
    is_own, is_muted = np.stack(list(map(_decided, is_own, is_touched)), axis=1)
    gains = (1 - OVERSUBTRACTION * bleed.likely / (power + _SILENCE)).clip(SOFTEST_GAIN)
    return Separation(
        _samples(spectra * gains * ~is_muted[..., None])[:, : samples.shape[1]],
        sound.sum(axis=2) * is_own,
        is_own & (share < SURE_SHARE) & (bleed.lead < SURE_LEAD),
    )


def _steady_noise(power: Samples) -> Samples:
    """(channels, 1, bins): each bin's power in the quietest quarter of a second."""
    count = max(1, power.shape[1] // 16)
    means = [part.mean(axis=1) for part in np.array_split(power, count, axis=1)]
    return np.asarray(np.min(means, axis=0)[:, None] + _SILENCE)


def _expected_bleed(power: Samples, noise: Samples, sound: Samples) -> _Bleed:
    likely, most, rivals = np.zeros_like(power), np.zeros_like(power), np.zeros_like(power[..., 0])
    ringing = _ringing((power - noise).clip(0))
    loudest = ndimage.maximum_filter1d(power.max(axis=0), 2 * LONGEST_DELAY + 1, axis=0)
    for source, (own, floor) in enumerate(zip(power, noise, strict=True)):
        # A bin that is the loudest of any channel for a while is no copy of another.
        is_peak = (own == loudest) & (own > 30 * floor)
        is_peak &= own > 1e-4 * (own * is_peak).max()
        if is_peak.sum() < FEWEST_PEAKS:
            continue
        peaks = np.nonzero(is_peak)
        padded = np.pad(ringing[source], ((LONGEST_DELAY, LONGEST_DELAY), (0, 0)))
        for target in set(range(len(power))) - {source}:
            delay, (usual, high) = _path(own, sound[target], *peaks)
            arriving = padded[LONGEST_DELAY - delay :][: len(own)]
            likely[target] += arriving * usual
            most[target] += arriving * np.minimum(MARGIN * high, CEILING)
            favour = FIRST_FAVOURED if source < target else 1 / FIRST_FAVOURED
            rivals[target] = np.maximum(rivals[target], favour * _around(arriving.sum(axis=1)))
    return _Bleed(likely, most, _around(ringing.sum(axis=2)) / (rivals + _SILENCE))


def _path(
    source: Samples, target: Samples, steps: NDArray[np.intp], bins: NDArray[np.intp]
) -> tuple[int, Samples]:
    """The delay in steps, and each bin's usual and high gain, with which the peaks come again."""
    delays = np.arange(-LONGEST_DELAY, LONGEST_DELAY + 1)
    later = (steps[:, None] + delays).clip(0, len(target) - 1)
    ratios = (target[later, bins[:, None]] + _SILENCE) / source[steps, bins][:, None]
    # The floor, at -40 dB, keeps moments of silence from outweighing all the rest.
    best = int(np.log(ratios + 1e-4).mean(axis=0).argmax())
    found, gains = ratios[:, best], np.zeros((2, source.shape[1]), np.float32)
    for low, high in pairwise(BANDS):
        inside = found[(low <= bins) & (bins < high)]
        gains[:, low:high] = _usual_and_high(inside if len(inside) >= FEWEST_PEAKS else found)
    return int(delays[best]), gains


def _usual_and_high(gains: Samples) -> NDArray[np.float64]:
    """(2, 1): two percentiles. On so few values, `np.percentile` takes many times as long."""
    places = (len(gains) - 1) * np.array([[0.5], [HIGH / 100]])
    return np.asarray(np.interp(places, np.arange(len(gains)), np.sort(gains)))


def _ringing(power: Samples) -> Samples:
    """The power as a room would hold it, from a step early."""
    held = np.maximum(power, np.roll(power, -1, axis=1))
    for earlier, step in pairwise(held.swapaxes(0, 1)):
        np.maximum(step, RING * earlier, out=step)
    return held


def _decided(is_own: Mask, is_touched: Mask) -> Mask:
    """For one channel: the steps of its own sound, and those to mute.

    Scraps that are left between muted stretches go too. A model would make words of them.
    """
    is_own = ndimage.binary_opening(is_own, np.ones(SHORTEST_OWN))
    is_muted = is_touched & ~ndimage.maximum_filter1d(is_own, 2 * HANGOVER + 1)
    for start, end in runs(~is_muted):
        if end - start < min(LONGEST_LULL, len(is_own)) and not is_own[start:end].any():
            is_muted[start:end] = True
    return np.stack([is_own, is_muted])


def _around(values: Samples) -> Samples:
    """The mean of the steps within REACH. Steps are the last axis."""
    return np.asarray(ndimage.convolve1d(values, np.ones(2 * REACH + 1) / (2 * REACH + 1)))


def _spectra(samples: Samples) -> NDArray[np.complex64]:
    """(channels, steps, bins). Step n is centred on sample n * HOP."""
    padded = np.pad(samples, ((0, 0), (HOP, HOP + -samples.shape[1] % HOP)))
    halves = padded.reshape(len(samples), -1, HOP)
    return np.asarray(fft.rfft(np.concatenate([halves[:, :-1], halves[:, 1:]], axis=2) * _TAPER))


def _samples(spectra: NDArray[np.complex64]) -> Samples:
    frames = fft.irfft(spectra) * _TAPER
    halves = frames[:, :-1, HOP:] + frames[:, 1:, :HOP]
    return np.asarray(halves.reshape(len(frames), -1), np.float32)
