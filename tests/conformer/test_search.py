"""Keywords and scripts in the search, on scores that the tests make up."""

import numpy as np
import pytest

from asr_server.models.conformer.ctc import CtcHead
from asr_server.models.conformer.phrases import Phrases
from asr_server.models.conformer.search import Wanted, search


def read(rows, keywords=(), banned=()):
    """Each row has some tokens' scores, or is one sure token. "" is the blank."""
    rows = [row if isinstance(row, dict) else {row: 0} for row in rows]
    spellings = list(dict.fromkeys(["", *(token for row in rows for token in row)]))
    scores = np.array([[row.get(token, -30) for token in spellings] for row in rows], np.float32)
    head = CtcHead(0)
    wanted = Wanted(head.prepared(scores), Phrases(keywords), np.isin(spellings, banned))
    return "".join(spellings[each.token] for each in search(head, spellings, [wanted])[0]).strip()


NAME = [" ask", {" Cath": 0, " Kath": -1}, "", {"erine": 0, "ryn": -2}, " now"]


def test_a_token_that_repeats_is_one_unless_a_blank_parts_them():
    assert read([" a", " a", "", " a", " b", " b"]) == "a a b"


@pytest.mark.parametrize("keyword", ["Kathryn", "KATHRYN", "ask Kathryn", "Kathryn now!"])
def test_a_keyword_is_found_whatever_its_case_and_its_tokens(keyword):
    assert read(NAME) == "ask Catherine now"
    assert read(NAME, [keyword]) == "ask Kathryn now"


def test_a_keyword_may_end_the_window():
    assert read(NAME[:-1], ["Kathryn"]) == "ask Kathryn"


@pytest.mark.parametrize(
    "keyword", ["Kathleen", "Kathryn Smith", "Kath", "athryn", "Kathrynn", "?"]
)
def test_half_a_keyword_changes_nothing(keyword):
    assert read(NAME, [keyword]) == "ask Catherine now"


def test_a_keyword_that_the_sound_rules_out_is_not_invented():
    rows = [{" Cath": 0, " Kath": -8}, {"erine": 0, "ryn": -8}]
    assert read(rows, ["Kathryn"]) == "Catherine"
    assert read([" so", {"": 0, " Al": -1.5}, " no"], ["Al"]) == "so no"


def test_a_token_that_was_lost_to_a_blank_comes_back():
    assert read([" B", {"": 0, "oo": -1}, "cock", "."], ["Boocock"]) == "Boocock."


def test_a_keyword_is_found_in_a_script_without_spaces():
    assert read(["私は", {"加藤": 0, "嘉藤": -2}, "です"], ["嘉藤"]) == "私は嘉藤です"


def test_a_thousand_other_keywords_hide_none():
    others = [f"{start}{n:x}q" for n in range(500) for start in ("Kath", "Cath")]
    assert read(NAME * 3, [*others, "Kathryn"]) == " ".join(["ask Kathryn now"] * 3)


def test_a_banned_token_gives_way_to_the_next_best():
    assert read([{" Секс": 0, " Six": -3}, " да"], banned=[" Секс", " да"]) == "Six"
