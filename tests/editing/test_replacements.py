import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st

from asr_server.errors import InvalidOption
from asr_server.transcript import text_of
from asr_server.transcripts.editing.replacements import Replacer
from tests.support.jobs import WORD, spoken


def replaced(sentences, rules, speakers=(None,)):
    return Replacer(rules.items()).apply(spoken(sentences, speakers).segments)


@pytest.mark.parametrize(
    ("text", "wanted"),
    [("use the llm, the llms", "use vLLM, the llms"), ("用开饭吧", "用开放吧"), ("um so um", "so")],
)
def test_they_are_exact_and_of_whole_words(text, wanted):
    assert text_of(replaced([text], {"the llm": "vLLM", "开饭": "开放", "um": ""})) == wanted


def test_new_words_take_the_time_and_the_probability_of_the_old():
    [segment] = replaced(["My live box is OK"], {"live box": "Livebox", "OK": "on it"})
    found = [(w.text, w.start / WORD, w.end / WORD, w.probability) for w in segment.words]
    assert found == [
        ("My", 0, 1, 0.5),
        (" Livebox", 1, 3, 0.5),
        (" is", 3, 4, 0.5),
        (" on", 4, 4.5, 0.5),
        (" it", 4.5, 5, 0.5),
    ]


def test_a_phrase_is_found_across_sentences_but_not_across_speakers():
    sentences, rules = ["Ask St.", "John now.", "um"], {"St. John": "Sinjin", "um": ""}
    assert [each.text for each in replaced(sentences, rules)] == ["Ask Sinjin", "now."]
    assert [each.text for each in replaced(sentences, rules, "AB")] == sentences[:2]


@pytest.mark.parametrize(
    "rules",
    [
        {"a": "0 0"} | {str(n): f"{n + 1} {n + 1}" for n in range(16)},
        {"a": "0 " * 900} | {str(n): str(n + 1) for n in range(4000)},
        {"a": "b" * 2000} | {"b" * n: "c" for n in range(1, 400)},
    ],
    ids=["doubling", "a long chain", "near misses"],
)
def test_work_that_feeds_itself_is_refused(rules):
    with pytest.raises(InvalidOption, match="feed each other"):
        replaced(["a word"], rules)


def test_a_large_glossary_is_not_refused():
    rules = {f"name{n}": f"The Honourable Name {n}" for n in range(5000)}
    found = replaced([f"name{n} met name{n + 1}." for n in range(300)], rules)
    assert found[-1].text == "The Honourable Name 299 met The Honourable Name 300."


phrases = st.lists(st.sampled_from(["a", "b", "ab", "c.", "d,"]), max_size=4).map(" ".join)


@given(st.lists(phrases.filter(bool), max_size=4), st.dictionaries(phrases.filter(bool), phrases))
def test_any_give_the_text_of_a_plain_search_with_its_words_in_order(sentences, rules):
    text = " ".join(sentences)
    for old, new in rules.items():
        text = regex.sub(rf"\b{regex.escape(old)}(?!(?<=\w)\w)", new, text)
    found = replaced(sentences, rules)
    assert text_of(found).replace(" ", "") == text.replace(" ", "")
    assert all("".join(word.text for word in each.words) == each.text for each in found)
    edges = [time for each in found for word in each.words for time in (word.start, word.end)]
    assert edges == sorted(edges)
