import io
import socket
import struct

import numpy as np
import pytest

from asr_server.audio.decode import FileReader
from asr_server.audio.headerless import as_headerless
from asr_server.audio.pace import Pace
from asr_server.audio.tracks import TrackWish
from asr_server.errors import InvalidOption, UnreadableAudio
from asr_server.transcript import AudioLimits
from tests.support.media import encode, read, wav
from tests.support.speech import RATE, SENTENCES, say, silence, talk


@pytest.fixture(scope="module")
def speech():
    return talk(SENTENCES[:3])


@pytest.mark.parametrize(
    "data", [b"", b"just some text\n" * 50, np.random.default_rng(0).bytes(20_000), b"RIFF"]
)
def test_bytes_that_are_not_audio_are_refused(data):
    with pytest.raises(UnreadableAudio):
        read(data)


@pytest.mark.parametrize("opening", [b"", b"OggS\0\2", b"ID3\3\0\0\0\0\1\0"])
@pytest.mark.parametrize("size", [0, 1, 200_001])
def test_headerless_audio_is_read_whatever_it_looks_like(opening, size):
    data = (opening + np.random.default_rng(0).bytes(size))[:size]
    reader = FileReader(as_headerless(io.BytesIO(data)), TrackWish(), Pace(), AudioLimits())
    samples = [sample for block in reader.blocks() for sample in block[0] * 2**15]
    assert samples == list(np.frombuffer(data, "<i2", size // 2)) and not reader.warnings


def test_a_video_without_sound_is_refused():
    with pytest.raises(UnreadableAudio, match="no audio track"):
        read(encode(format="matroska", codec=None, video="mpeg4"))


def test_an_m4a_that_lost_its_index_is_not_taken_for_silence(speech):
    with pytest.raises(UnreadableAudio, match="cut off"):
        read(encode(speech, format="ipod", codec="aac")[:30_000])


def test_a_playlist_opens_no_file_and_no_address(tmp_path, monkeypatch, speech):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "secret.wav").write_bytes(wav(speech))
    with socket.create_server(("127.0.0.1", 0)) as trap:
        url = f"http://127.0.0.1:{trap.getsockname()[1]}/a.ts"
        hls = "#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:9,\n{}\n#EXT-X-ENDLIST\n"
        for text in [
            "ffconcat version 1.0\nfile secret.wav\n",
            *map(hls.format, [url, "secret.wav"]),
        ]:
            with pytest.raises(UnreadableAudio, match="playlist"):
                read(text.encode())
        trap.setblocking(False)
        with pytest.raises(BlockingIOError):
            trap.accept()


@pytest.mark.parametrize(("riff", "data"), [(0, 0), (36, 0), (2**32 - 1, 2**32 - 1), (3236, 3200)])
def test_a_wav_is_read_to_its_end_whatever_its_header_says(speech, riff, data):
    file = bytearray(wav(speech))
    struct.pack_into("<I", file, 4, riff)
    struct.pack_into("<I", file, 40, data)
    recording, _ = read(bytes(file))
    assert (recording.duration, recording.warnings) == (len(speech), [])


@pytest.mark.parametrize(
    ("format", "codec"),
    [
        ("wav", "pcm_s16le"),
        ("mp3", "mp3"),
        ("flac", "flac"),
        ("webm", "libopus"),
        ("ogg", "libopus"),
    ],
)
def test_a_cut_off_file_gives_what_is_there_and_warns(speech, format, codec):
    whole = encode(speech, format=format, codec=codec)
    assert read(whole)[0].warnings == []
    recording, windows = read(whole[: len(whole) * 6 // 10])
    assert 0.4 < recording.duration / len(speech) < 0.7 and windows
    assert "cut off" in recording.warnings[0]


@pytest.mark.parametrize(("format", "codec"), [("mp3", "mp3"), ("ipod", "aac"), ("adts", "aac")])
def test_decoding_carries_on_past_damage_and_warns(speech, format, codec):
    data = bytearray(encode(speech, format=format, codec=codec))
    data[30_000:46_000] = bytes(16_000)
    recording, _ = read(bytes(data))
    assert recording.duration > 0.75 * len(speech)
    assert "damaged" in recording.warnings[0]


@pytest.mark.parametrize("format", ["adts", "mpegts"])
def test_a_change_of_rate_and_channels_keeps_the_length(speech, format):
    first = encode(speech, format=format, codec="aac", rate=44_100)
    second = encode([speech, speech], format=format, codec="aac", rate=22_050, layout="stereo")
    assert read(first + second)[0].duration == pytest.approx(2 * len(speech), abs=0.3 * RATE)


def test_the_default_track_is_used_and_reported_and_another_can_be_chosen(speech):
    data = encode(silence(2), speech, format="matroska", codec="flac", default_track=1)
    recording, windows = read(data)
    assert windows and "track 1 was used" in recording.warnings[0]
    assert read(data, audio_track=0)[1] == []
    with pytest.raises(InvalidOption, match="has 2"):
        read(data, audio_track=2)


def test_non_finite_samples_are_replaced():
    samples = say(SENTENCES[0]).copy()
    samples[[100, 20_000]] = np.nan, np.inf
    _, [window] = read(wav(samples, subtype="FLOAT"))
    assert np.isfinite(window.samples).all() and window.speech_seconds > 2


def test_more_than_eight_channels(speech):
    recording, windows = read(wav([speech] * 12))
    assert recording.duration == len(speech) and windows


def test_the_decoder_stops_when_told(speech):
    pace = Pace()
    blocks = FileReader(io.BytesIO(wav(speech)), TrackWish(), pace, AudioLimits()).blocks()
    next(blocks)
    pace.stop()
    assert list(blocks) == []


@pytest.mark.parametrize(
    ("format", "codec", "options"),
    [
        ("ogg", "libopus", None), ("ipod", "aac", None), ("mp3", "mp3", None),
        ("mp3", "mp3", {"id3v2_version": "0"}), ("mp3", "mp3", {"write_xing": "0"}),
        ("flac", "flac", None), ("wav", "pcm_s16le", None), ("matroska", "flac", None),
    ],
)  # fmt: skip
def test_joined_files_are_read_whole_with_no_warning(speech, format, codec, options):
    saved = {"format": format, "codec": codec, "options": options}
    mono = encode(speech, **saved)
    stereo = encode([speech, speech], rate=48_000, layout="stereo", **saved)
    recording, windows = read(mono + stereo + mono)
    assert recording.duration == pytest.approx(3 * len(speech), abs=0.4 * RATE)
    alone = sum(window.speech_seconds for window in read(mono)[1])
    assert sum(window.speech_seconds for window in windows) == pytest.approx(3 * alone, abs=1)
    assert recording.warnings == []


def test_what_follows_a_recording_and_does_not_decode_is_reported(speech):
    whole = encode(speech, format="ipod", codec="aac")
    assert "30 kB of the file were left unread" in read(whole + whole[:30_000])[0].warnings[0]
    assert read(whole + b"TAG".ljust(128, b"\0"))[0].warnings == []


@pytest.mark.parametrize(
    ("format", "codec", "video"),
    [
        ("matroska", "aac", "mpeg4"),
        ("flv", "aac", "flv"),
        ("avi", "mp3", "mpeg4"),
        ("asf", "wmav2", "wmv2"),
    ],
)
def test_a_video_that_is_cut_off_warns_and_a_whole_one_does_not(speech, format, codec, video):
    whole = encode(speech, format=format, codec=codec, video=video, rate=44_100)
    assert read(whole)[0].warnings == []
    assert "cut off" in read(whole[: len(whole) // 2])[0].warnings[0]


def test_a_track_that_ends_before_the_others_is_not_cut_off(speech):
    data = encode(speech[:RATE], speech, format="matroska", codec="flac")
    assert read(data, audio_track=0)[0].warnings == []


@pytest.mark.parametrize("hours", [3, 11])
@pytest.mark.parametrize(
    ("format", "codec"),
    [
        ("matroska", "aac"),
        ("webm", "libopus"),
        ("mp4", "aac"),
        ("mpegts", "mp2"),
        ("ogg", "libopus"),
        ("flv", "aac"),
    ],
)
def test_timestamps_may_start_hours_in(speech, format, codec, hours):
    recording, _ = read(
        encode(speech, format=format, codec=codec, rate=48_000, starts_at=3600 * hours)
    )
    assert recording.duration == pytest.approx(len(speech), abs=0.2 * RATE)
    assert recording.warnings == []


@pytest.mark.parametrize(
    ("options", "seconds"),
    [
        ({}, 1), ({"languages": ("en",)}, 2), ({"languages": ("fr",)}, 1),
        ({"audio_track": "English"}, 2), ({"audio_track": "director"}, 3),
        ({"audio_track": "de", "languages": ("en",)}, 1),
    ],
)  # fmt: skip
def test_a_track_is_chosen_by_its_language_or_title(options, seconds):
    tags = [{"language": "ger"}, {"language": "eng"}, {"language": "eng", "title": "Director"}]
    tracks = map(silence, (1, 2, 3))
    data = encode(*tracks, format="matroska", codec="flac", default_track=0, tags=tags)
    assert read(data, **options)[0].duration == seconds * RATE
    with pytest.raises(InvalidOption, match=r"0 \(de\), 1 \(en\), 2 \(en, Director\)"):
        read(data, audio_track="French")


def test_a_speaker_who_only_talks_over_the_other_has_a_channel(speech):
    other = np.zeros_like(speech)
    other[RATE // 2 :][: len(say("Yes, that is right."))] = say("Yes, that is right.")
    recording, windows = read(wav([speech + 0.05 * other, other + 0.05 * speech]), channels=True)
    assert {window.channel for window in windows} == {0, 1} and recording.warnings == []


@pytest.mark.parametrize("delay", [0, 12, 200])
def test_one_voice_on_a_stereo_microphone_in_a_room_is_one_speaker(speech, delay):
    def microphone(seed, late):
        echoes = np.random.default_rng(seed).normal(0, 0.02, 4000) * np.exp(-np.arange(4000) / 800)
        echoes[late] += 1
        return 0.5 * np.convolve(speech, echoes)

    recording, _ = read(wav([microphone(0, 0), microphone(1, delay)]), channels=True)
    assert "cannot be told apart" in recording.warnings[0]


def test_hum_on_one_channel_and_hiss_on_the_other_are_not_speakers(speech):
    voice = np.r_[silence(5), speech, silence(2)]
    hum = 0.003 * np.sin(2 * np.pi * 50 * np.arange(len(voice)) / RATE)
    hiss = np.random.default_rng(0).normal(0, 0.002, len(voice))
    recording, _ = read(wav([voice + hum, voice + hiss]), channels=True)
    assert "cannot be told apart" in recording.warnings[0]


@pytest.mark.parametrize(
    ("format", "codec", "tag"),
    [
        ("ipod", "aac", b"TAGTitle".ljust(128, b"\0")),
        ("wav", "pcm_s16le", b""),
        ("webm", "libopus", b""),
        ("aiff", "pcm_s16be", b""),
    ],
)
def test_a_file_in_another_format_may_follow(speech, format, codec, tag):
    first = encode(speech, format=format, codec=codec) + tag
    recording, _ = read(first + first + encode(speech, format="mp3", codec="mp3"))
    assert recording.duration == pytest.approx(3 * len(speech), abs=0.4 * RATE)
    assert recording.warnings == []


def test_a_large_tag_after_an_mp3_is_no_damage(speech):
    header, footer = (
        b"APETAGEX" + struct.pack("<IIII8x", 2000, 20_032, 1, flags << 24) for flags in (0xA0, 0x80)
    )
    tag = header + np.random.default_rng(0).bytes(20_000) + footer
    assert read(encode(speech, format="mp3", codec="mp3") + tag)[0].warnings == []


def test_a_streamed_webm_that_is_cut_off_warns(speech):
    whole = encode(speech, format="webm", codec="libopus", piped=True)
    assert read(whole)[0].warnings == []
    assert "cut off" in read(whole[: len(whole) // 2])[0].warnings[0]
