import pytest

from asr_server.batch.inputs import collect
from asr_server.errors import InvalidOption
from asr_server.text.languages import language_code
from tests.batch.stand_in import recording

PLAIN = 'path,language,reference\nsub/é.wav,fr,"Oui, ""non""; ça"\n'


def rows(tmp_path, content, name="list.csv"):
    (tmp_path / "sub").mkdir(exist_ok=True)
    (tmp_path / "sub/é.wav").touch()
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return [
        (i.path, language_code(i.language), i.reference)
        for i in collect([str(tmp_path / name)], []).items
    ]


@pytest.mark.parametrize(
    "content",
    [
        PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
        PLAIN.encode("cp1252"),
        PLAIN + "\x1a",
        PLAIN.replace("\n", "\r").replace("é", "e\u0301"),
        'sep=;\nPath ; Language;Reference;\n;;;\nsub\\é.wav;French;"Oui, ""non""; ça";\n\n',
        'My calls\n\nfile\tlang\ttext\nsub/é.wav\tFR\t"Oui, ""non""; ça"\n'.encode("utf-16"),
        '\ufeff{"audio": "sub/é.wav", "language": "fr-CA", "text": "Oui, \\"non\\"; ça"}\r\n\r\n',
    ],
)
def test_however_it_was_saved(tmp_path, content):
    assert rows(tmp_path, content) == [(str(tmp_path / "sub/é.wav"), "fr", 'Oui, "non"; ça')]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a.wav,en\n", "column named path"),
        ("path,language\na.wav,en\n\nb.wav,klingon\n", "row 4"),
        ("path,reference\na.wav,Yes, no\n", "row 2 has more cells"),
        ('path,reference\na.wav,"Yes\nb.wav,No\n', "row 2"),
        ("path,prompt\n,Hello\n", "row 2 has no path"),
        ("path,prompt\na.wav,x\na.wav,y\n", "row 3 lists"),
        ('{"path": "a.wav"}\n{"path": "C:\\new\\x"}\n', "row 2 is not a JSON"),
        ('{"path": 7}', "row 1: the path"),
    ],
)
def test_a_mistake_names_its_row(tmp_path, content, message):
    with pytest.raises(InvalidOption, match=message):
        rows(tmp_path, content)


def test_a_row_is_not_taken_for_the_header(tmp_path):
    [(*_, reference)] = rows(tmp_path, "path;reference\na.wav;We do video, audio, and print\n")
    assert reference == "We do video, audio, and print"


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("gbk", "今天天气很好，我们去公园散步吧"),
        ("shift_jis", "今日はいい天気ですね、散歩に行きましょう"),
        ("gbk", "会议记录"),
        ("cp1250", "Zażółć gęślą jaźń powiedział mały chłopiec"),
        ("cp1251", "Сегодня хорошая погода"),
        ("cp1252", "café"),
        ("cp1252", "Köln"),
        ("cp1252", "It’s fine"),
        ("cp1252", "Ação"),
        ("cp1252", "El niño está aquí"),
    ],
)
def test_a_legacy_encoding_is_read_and_named(tmp_path, encoding, text):
    (tmp_path / "list.csv").write_bytes(f"path,reference\r\na.wav,{text}\r\n".encode(encoding))
    found = collect([str(tmp_path / "list.csv")], [])
    assert found.items[0].reference == text and "was read as" in found.notes[0]


@pytest.mark.parametrize(
    "text", ['"Is it safe?" he asked.', '"Never closed', '"Yes."', 'A 7" disc']
)
def test_quotes_in_a_tab_separated_file_are_text(tmp_path, text):
    found = rows(tmp_path, f'path\tsentence\na.wav\t{text}\nb.wav\tIt is."\n', "list.tsv")
    assert [reference for *_, reference in found] == [text, 'It is."']


def test_two_stray_quotes_swallow_no_row(tmp_path):
    with pytest.raises(InvalidOption, match="row 2 has a quote"):
        rows(tmp_path, 'path,reference\na.wav,"Yes\nb.wav,No"\n')
    assert rows(tmp_path, 'path,reference\na.wav,"Yes\nand no"\n')[0][2] == "Yes\nand no"


def test_a_recording_with_no_suffix_is_not_swallowed_either(tmp_path):
    (tmp_path / "call2").touch()
    with pytest.raises(InvalidOption, match="row 2 has a quote"):
        rows(tmp_path, 'path,reference\ncall1,"Yes\ncall2,No"\n')


def test_a_spreadsheets_cell_with_two_lines_is_one_cell_between_tabs(tmp_path):
    found = rows(tmp_path, 'path\treference\na.wav\t"One\ntwo"\nb.wav\tThree\n', "list.tsv")
    assert [reference for *_, reference in found] == ["One\ntwo", "Three"]


def test_a_comma_does_not_part_a_tab_separated_file_with_one_column(tmp_path):
    [(path, *_)] = rows(tmp_path, "path\nSmith, John.wav\n", "list.tsv")
    assert path.endswith("/Smith, John.wav")


@pytest.mark.parametrize("flag", ["--prompt", "--initial-prompt"])
def test_a_rows_prompt_replaces_the_flag(command, flag):
    recording("a.wav"), recording("b.wav")
    recording("list.csv", "path,prompt\na.wav,own\nb.wav,\n")
    printed = command("transcribe", "list.csv", flag, "general")
    assert "transcribe de own\n" in printed and "transcribe de general\n" in printed
