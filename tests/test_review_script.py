import pytest

from asr_server.transcripts.editing.script import read_script

TIMES = "00:00:01,000 --> 00:00:02,000"


@pytest.mark.parametrize("number", ["", "2\n", "2\n\n"])
def test_a_figure_that_ends_a_cue_is_not_taken_for_the_next_cue_s_number(number):
    script = f"{TIMES}\nIt was in\n1984\n\n{number}{TIMES}\nThe end"
    assert [passage.text for passage in read_script(script)] == ["It was in 1984", "The end"]
