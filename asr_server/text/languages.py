"""Language codes and their English names, as OpenAI's API spells them."""

import re

import langcodes

from asr_server.errors import InvalidOption

# In the order of Whisper's language tokens.
_TABLE = """
en english, zh chinese, de german, es spanish, ru russian, ko korean, fr french, ja japanese,
pt portuguese, tr turkish, pl polish, ca catalan, nl dutch, ar arabic, sv swedish, it italian,
id indonesian, hi hindi, fi finnish, vi vietnamese, he hebrew, uk ukrainian, el greek, ms malay,
cs czech, ro romanian, da danish, hu hungarian, ta tamil, no norwegian, th thai, ur urdu,
hr croatian, bg bulgarian, lt lithuanian, la latin, mi maori, ml malayalam, cy welsh, sk slovak,
te telugu, fa persian, lv latvian, bn bengali, sr serbian, az azerbaijani, sl slovenian,
kn kannada, et estonian, mk macedonian, br breton, eu basque, is icelandic, hy armenian,
ne nepali, mn mongolian, bs bosnian, kk kazakh, sq albanian, sw swahili, gl galician, mr marathi,
pa punjabi, si sinhala, km khmer, sn shona, yo yoruba, so somali, af afrikaans, oc occitan,
ka georgian, be belarusian, tg tajik, sd sindhi, gu gujarati, am amharic, yi yiddish, lo lao,
uz uzbek, fo faroese, ht haitian creole, ps pashto, tk turkmen, nn nynorsk, mt maltese,
sa sanskrit, lb luxembourgish, my myanmar, bo tibetan, tl tagalog, mg malagasy, as assamese,
tt tatar, haw hawaiian, ln lingala, ha hausa, ba bashkir, jw javanese, su sundanese,
yue cantonese, ga irish
"""
NAMES = dict(entry.strip().split(" ", 1) for entry in _TABLE.split(","))
FIRST_WHISPER_CODES = tuple(NAMES)[:99]  # large-v3 added Cantonese

_OTHER_SPELLINGS = {
    "mandarin": "zh", "cmn": "zh", "burmese": "my", "filipino": "tl", "fil": "tl", "jv": "jw",
    "nb": "no", "iw": "he", "in": "id", "farsi": "fa", "flemish": "nl", "castilian": "es",
    "haitian": "ht", "moldovan": "ro", "panjabi": "pa", "sinhalese": "si", "valencian": "ca",
}  # fmt: skip
_CODES = {code: code for code in NAMES} | {n: code for code, n in NAMES.items()} | _OTHER_SPELLINGS
# Tags that choose a script, and standard tags for which Whisper has another code.
_MORE_TAGS = {"zh": ("zh-CN", "zh-TW", "zh-HK"), "no": ("nb",), "jw": ("jv",), "tl": ("fil",)}


def language_tags(code: str) -> tuple[str, ...]:
    """The tags to offer for a language, to a client that sends only what it was offered."""
    return (code, *_MORE_TAGS.get(code, ()))


def language_code(spelling: str) -> str | None:
    """The code for a code, name or region tag in any case. None stands for "detect it"."""
    key = re.split("[-_]", spelling.strip().lower())[0]
    if not spelling.strip() or key == "auto":
        return None
    if key not in _CODES and re.fullmatch("[a-z]{2,3}", key) and langcodes.tag_is_valid(key):
        key = langcodes.Language.get(key).language or key  # "deu" is "de"
        return _CODES.get(key, key)  # a fine-tuned model may know a language that OpenAI's do not
    if key not in _CODES:
        raise InvalidOption(
            f"{spelling[:40]!r} is not a known language. Give an ISO 639-1 code such as 'en', or "
            "an English name, or leave it out to have it detected.",
            "language",
        )
    return _CODES[key]


def asks_for_traditional(spelling: str) -> bool:
    """By its script subtag, or else by its region, as in zh-Hant and zh-TW."""
    code, *subtags = re.split("[-_]", spelling.strip().lower())
    marked = bool({"hant", "tw", "hk", "mo"} & set(subtags)) and "hans" not in subtags
    return marked and _CODES.get(code) == "zh"
