from asr_server.options import Options
from asr_server.pipeline.pieces import PieceTranscriber
from asr_server.transcript import SAMPLE_RATE, Segment


def language_after(*turns):
    transcriber = PieceTranscriber(None, Options())
    for language, seconds in turns:
        segment = Segment(0, seconds * SAMPLE_RATE, "", language, (), 0, 0, "stop")
        transcriber._count_languages([segment])
    return transcriber._language


def test_one_short_turn_neither_sets_nor_flips_the_language():
    assert language_after(("de", 2)) is None
    assert language_after(("en", 8), ("de", 4)) == "en"


def test_a_real_change_of_language_wins():
    assert language_after(*[("en", 10)] * 30, *[("de", 10)] * 3) == "de"
