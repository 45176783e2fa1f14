from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from asr_server.batch.renaming import named_again
from asr_server.diarization.clustering import cluster, unit
from asr_server.diarization.cutting import cut
from asr_server.diarization.names import Speaker, SpeakerNames
from asr_server.diarization.snippets import CALIBRATIONS, Snippets
from asr_server.diarization.turns import overlaps_of, turns_of
from asr_server.diarization.word_speakers import speakers_of
from asr_server.options import Options
from asr_server.text.words import split_words
from asr_server.transcript import (
    SAMPLE_RATE,
    FoundTurns,
    Segment,
    Token,
    Transcript,
    Turn,
    Word,
    text_of,
)
from asr_server.transcripts.editing.corrections import Correction, corrected, renamed
from asr_server.transcripts.formats import stored
from asr_server.transcripts.formats.markdown import markdown

CAMPPLUS = CALIBRATIONS["campplus"]


def segment(text, start=0.0, each=0.3, timed=True):
    texts = split_words(text)
    times = [round((start + each * n) * SAMPLE_RATE) for n in range(len(texts) + 1)]
    words = tuple(Word(a, b, word, 1) for a, b, word in zip(times, times[1:], texts, strict=False))
    tokens = tuple(Token(n, word.encode(), -0.1) for n, word in enumerate(texts))
    return Segment(times[0], times[-1], text, "en", tokens, 0, 0, "stop", words * timed)


def labelled(segments, *turns):
    """`turns` has the start, end and speaker of each snippet."""
    table = np.array(turns)
    found = speakers_of(segments, table[:, :2], np.eye(2)[table[:, 2].astype(int)])
    return list(found)


def test_an_interjection_keeps_its_speaker_and_its_tokens():
    said = segment("I went there, yeah, and came back.", each=0.4)
    parts = labelled([said], (0, 1.1, 0), (1.2, 1.6, 1), (1.7, 2.8, 0))
    assert [(part.text, speaker) for part, speaker in parts] == [
        ("I went there,", 0),
        ("yeah,", 1),
        ("and came back.", 0),
    ]
    assert [[token.id for token in part.tokens] for part, _ in parts] == [[0, 1, 2], [3], [4, 5, 6]]


def test_a_change_that_is_heard_a_little_late_moves_to_the_end_of_the_sentence():
    said = [segment("Did it hurt?"), segment("No it did not.", 0.9)]
    parts = labelled(said, (0, 1.1, 0), (1.1, 2.1, 1))
    assert parts == [(said[0], 0), (said[1], 1)]


def test_words_with_no_length_stay_with_their_sentence():
    said = segment("Is there anything else?", 2.0)
    early = tuple(replace(word, start=SAMPLE_RATE, end=SAMPLE_RATE) for word in said.words[:2])
    said = replace(said, start=SAMPLE_RATE, words=early + said.words[2:])
    parts = labelled([segment("Yes.", 0.7), said], (0.6, 1.1, 0), (1.9, 3.3, 1))
    assert [(part.text, speaker) for part, speaker in parts] == [("Yes.", 0), (said.text, 1)]


def test_a_snippet_ends_at_a_brief_pause_and_where_a_long_one_was_left_out():
    levels, joins = np.ones(140), np.arange(140) == 100
    levels[46:54] = 0
    found = list(cut(np.ones((140, 1), bool), levels, joins))
    assert found == [(0, 50, 0), (50, 100, 0), (101, 140, 0)]


def test_a_voice_that_is_heard_only_under_another_has_a_turn():
    spans = np.array([(0, 2), (2, 4), (2.5, 3.25), (4.25, 5), (6, 7)])
    chances = np.array([(1, 0), (1, 0), (0.6, 0.4), (1, 0), (0, 1)])
    found = [(span.times, speaker) for span, speaker in turns_of(spans, chances)]
    assert found == [("0.0-5.0 s", 0), ("2.5-3.2 s", 1), ("6.0-7.0 s", 1)]
    assert [span.times for span in overlaps_of(spans)] == ["2.5-3.2 s"]


def test_turns_are_stored_and_follow_a_new_name():
    said = tuple(segment("Yes.", n).spoken_by(who) for n, who in enumerate("AABA"))
    heard = Transcript(said, 64_000, turns=(Turn(0, 64_000, "A"), Turn(32_000, 48_000, "B")))
    assert stored.read(stored.written(heard)).turns == heard.turns
    assert corrected(heard, {0: Correction(speaker="B")}).turns == heard.turns
    assert [turn.speaker for turn in renamed(heard, {"A": "B", "B": "Al"}).turns] == ["B", "Al"]


def test_text_with_no_word_times_is_shared_out_at_sentence_ends():
    said = segment("Where does it hurt today? Here. And since when is that?", timed=False)
    parts = labelled([said], (0, 1.2, 0), (1.7, 2.0, 1), (2.3, 3.3, 0))
    assert [part.text for part, _ in parts] == [
        "Where does it hurt today?",
        "Here.",
        "And since when is that?",
    ]
    assert not any(part.words for part, _ in parts)


@given(
    st.lists(st.sampled_from(["a", " b", "你", "好。", " OK", "-c", " d.", "，"]), min_size=1),
    st.lists(st.integers(0, 1), min_size=1, max_size=9),
    st.booleans(),
)
def test_cutting_never_changes_the_text(pieces, speakers, timed):
    said = segment("".join(pieces).strip(), timed=timed)
    found = labelled([said], *((n / 2, n / 2 + 0.5, who) for n, who in enumerate(speakers)))
    parts = [part for part, _ in found]
    assert text_of(parts) == said.text and sum((p.tokens for p in parts), ()) == said.tokens
    assert all(part.start <= part.end for part in parts)


def snippets(random, voices):
    """A window with 2 s of each of these voices."""
    count = len(voices)
    return Snippets(
        np.zeros((count, 2), int),
        np.full(count, 2.0, np.float32),
        np.zeros(count, np.float32),
        unit(voices + 0.8 * unit(random.normal(size=(count, 192)))).astype(np.float16),
        np.zeros((count, count), np.float16),
    )


@pytest.mark.parametrize("count", [1, 2, 12])
def test_speakers_hold_across_many_blocks_of_snippets(count):
    random = np.random.default_rng(count)
    voices, who = unit(random.normal(size=(count, 192))), random.integers(count, size=(300, 10))
    found = cluster([[snippets(random, voices[own]) for own in who]], CAMPPLUS, 1, 50)
    assert len(found.centroids) == count
    assert len(set(zip(who.flat, found.chances.argmax(axis=1), strict=True))) == count


def test_a_recording_that_is_played_again_and_again_gains_no_speaker():
    random = np.random.default_rng(0)
    window = snippets(random, unit(random.normal(size=(2, 192)))[[0, 1] * 5])
    assert len(cluster([[window] * 300], CAMPPLUS, 1, 50).centroids) == 2


@pytest.mark.parametrize(("most", "channels"), [(50, [0, 1, 1]), (2, [0, 1])])
def test_nobody_is_on_two_channels_however_alike_they_sound(most, channels):
    random = np.random.default_rng(0)
    voices = unit(random.normal(size=(2, 192)))
    left, right = snippets(random, voices[[0] * 8]), snippets(random, voices[[0, 1] * 8])
    found = cluster([[left], [right]], CAMPPLUS, 1, most)
    assert found.channels.tolist() == channels
    assert found.channels[found.chances.argmax(axis=1)].tolist() == [0] * 8 + [1] * 16


def test_a_letter_is_never_somebody_s_name():
    names = SpeakerNames(Options(known_speaker_names=("A",), known_speaker_references=(b"",)))
    names.know(Speaker(None, 7), "A")
    assert [names.of(Speaker(None, voice)) for voice in (3, 7, 5)] == ["B", "A", "C"]


@pytest.mark.parametrize("name", ["John", "J", "1042"])
def test_a_name_goes_with_its_sample_whatever_it_looks_like(name):
    saved = Transcript((), 20, turns=(Turn(0, 10, name), Turn(10, 20, "B")))
    heard = FoundTurns([Turn(0, 10, "A"), Turn(10, 20, "Linda")], ["Linda"], 20, [])
    assert list(named_again(saved, heard, ("Linda",)).turns) == heard.turns


def test_a_channel_s_letter_is_for_its_main_voice():
    names = SpeakerNames(Options())
    names.reserve([0, 1])
    assert [names.of(Speaker(*each)) for each in [(0, 1), (1, 0), (0, 0)]] == ["C", "B", "A"]


@pytest.mark.parametrize("given", [("Al", "Bo"), ("-", "Al", "--", "Bo")])
def test_names_are_for_the_channels_in_use_or_for_all(given):
    names = SpeakerNames(Options(known_speaker_names=given))
    names.reserve([1, 3])
    assert [names.of(Speaker(channel)) for channel in (3, 1)] == ["Bo", "Al"]


def test_markdown_breaks_at_turns_pauses_and_sentence_ends():
    sentence = "This is one of several sentences that follow each other closely."
    speech = [segment(sentence, 3.3 * n).spoken_by("A") for n in range(14)]
    speech += [segment("Yes.", 3600).spoken_by("A"), segment("Good.", 3601).spoken_by("B")]
    blocks = markdown(Transcript(tuple(speech), 0)).split("\n\n")
    assert [block[:15] for block in blocks] == [
        "**A** (0:00:00)",
        "**A** (0:00:33)",
        "**A** (1:00:00)",
        "**B** (1:00:01)",
    ]
    assert blocks[0].endswith("closely.")


def test_markdown_needs_neither_speakers_nor_punctuation_and_keeps_text_as_text():
    endless = segment("word " * 499 + "word", timed=False)
    blocks = markdown(Transcript((endless,), 0)).split("\n\n")
    assert len(blocks) == 3 and sum(block.count("word") for block in blocks) == 500
    marked = markdown(Transcript((segment("# <b>R&D</b> *x* [a](b) &lt;"),), 0))
    assert marked == r"(0:00:00) # \<b\>R&D\</b\> \*x\* \[a\](b) \&lt;" + "\n"


@pytest.mark.parametrize(("apart", "count"), [(0.1, 1), (0.5, 2)])
def test_alike_voices_are_told_apart_in_half_a_minute(apart, count):
    """`apart` is the squared distance between the two."""
    random = np.random.default_rng(0)
    angle = np.arccos(1 - apart / 2)
    voices = np.array([(1, 0), (np.cos(angle), np.sin(angle))]) @ np.eye(2, 192)
    found = cluster([[snippets(random, voices[np.arange(14) % 2])]], CAMPPLUS, 1, 50)
    assert len(found.centroids) == count


def test_resemblyzer_asks_for_more_likeness_than_one_stranger_in_a_hundred_has():
    """Under this bar, `benchmarks.voices --half tuning` names 3 or more of its 237 strangers."""
    assert CALIBRATIONS["resemblyzer"].match_among(14) > 0.806
