"""Seeded English sentences that hold numbers, each as it is spoken and as it should be written."""

import random
from collections.abc import Callable
from dataclasses import dataclass

from icu4py.messageformat import MessageFormat

DIGITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
MONTHS = ["January", "March", "April", "June", "August", "September", "October", "December"]
DAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"]
NAMES = ["john", "mary", "david", "susan", "peter", "laura"]
SURNAMES = ["smith", "miller", "brown", "wilson", "baker", "turner"]


@dataclass(frozen=True)
class Sentence:
    kind: str
    opening: str
    groups: tuple[str, ...]  # the number as it is spoken. A speaker may pause between groups
    written: str  # the number alone
    closing: str

    @property
    def text(self) -> str:
        return f"{self.opening} {self.written} {self.closing}".strip() + "."


def spelt(number: float, rules: str = "cardinal-verbose") -> str:
    return MessageFormat(f"{{n,spellout,%spellout-{rules}}}", "en").format({"n": number})


def dictated(groups: list[str]) -> tuple[str, ...]:
    return tuple(" ".join(DIGITS[int(digit)] for digit in group) for group in groups)


def _digits(rng: random.Random, count: int) -> str:
    return "".join(rng.choices("0123456789", k=count))


def _with_run(rng: random.Random, count: int, shortest: int, longest: int) -> str:
    length = rng.randint(shortest, longest)
    digits, at = _digits(rng, count - length), rng.randint(0, count - length)
    return digits[:at] + rng.choice("0123456789") * length + digits[at:]


def amount(rng: random.Random) -> Sentence:
    whole, cents = rng.randint(2, 10 ** rng.randint(2, 4)), rng.choice([0, rng.randint(10, 99)])
    sign, name, minor = rng.choice(
        [("$", "dollars", "cents"), ("€", "euros", "cents"), ("£", "pounds", "pence")]
    )
    rest = [rng.choice([f"and {spelt(cents)} {minor}", spelt(cents)])] if cents else []
    opening = rng.choice(["The refund comes to", "We paid", "The price is", "Your balance is"])
    written = f"{sign}{whole:,}" + (f".{cents}" if cents else "")
    closing = rng.choice(["", "in total", "with tax"])
    return Sentence("amount", opening, (" ".join([spelt(whole), name, *rest]),), written, closing)


def large_amount(rng: random.Random) -> Sentence:
    whole = rng.randint(11, 999) * 1000 + rng.choice([0, rng.randint(1, 999)])
    sign, name = rng.choice([("$", "dollars"), ("€", "euros")])
    opening = rng.choice(["The house was sold for", "Our budget is", "They raised"])
    groups = tuple(f"{spelt(whole)} {name}".split(", "))
    return Sentence("amount", opening, groups, f"{sign}{whole:,}", rng.choice(["", "this year"]))


def date(rng: random.Random) -> Sentence:
    month, day, year = rng.choice(MONTHS), rng.randint(1, 28), rng.randint(1950, 2035)
    groups = (f"{month} {spelt(day, 'ordinal')}", spelt(year, "numbering-year"))
    written = MessageFormat("{day,ordinal}", "en").format({"day": day})
    opening = rng.choice(["The contract is dated", "The letter says", "The date on it is"])
    return Sentence("date", opening, groups, f"{month} {written}, {year}", "")


def time(rng: random.Random) -> Sentence:
    hour, minute = rng.randint(1, 12), rng.randrange(10, 60, 5)
    spoken, written = rng.choice([("", ""), (" A.M.", " a.m."), (" P.M.", " p.m.")])
    opening = f"{rng.choice(['We meet', 'The train leaves', 'Come'])} on {rng.choice(DAYS)} at"
    groups = (f"{spelt(hour)} {spelt(minute)}{spoken}",)
    return Sentence("time", opening, groups, f"{hour}:{minute}{written}", "as planned")


def percentage(rng: random.Random) -> Sentence:
    value = rng.choice([rng.randint(2, 99), rng.randint(1, 30) + rng.randint(1, 9) / 10])
    opening = rng.choice(["Sales rose by", "The fee is", "Interest fell to"])
    return Sentence("percentage", opening, (f"{spelt(value)} percent",), f"{value}%", "last month")


def telephone(rng: random.Random) -> Sentence:
    rest = rng.choice([_digits(rng, 9), _with_run(rng, 9, 3, 5)])
    digits = rng.choice("23456789") + rest
    groups = [digits[:3], digits[3:6], digits[6:]]
    opening = rng.choice(["My phone number is", "Please call me on", "Her number is"])
    closing = rng.choice(["", "if you need it"])
    return Sentence("telephone", opening, dictated(groups), "-".join(groups), closing)


def card(rng: random.Random) -> Sentence:
    digits = rng.choice([_digits(rng, 16), _with_run(rng, 16, 4, 12)])
    groups = [digits[at : at + 4] for at in range(0, 16, 4)]
    return Sentence("card", "The card number is", dictated(groups), "-".join(groups), "")


def code(rng: random.Random) -> Sentence:
    """Digits with no pause."""
    count = rng.randint(6, 12)
    digits = rng.choice([_digits(rng, count), _with_run(rng, count, 3, count - 1)])
    opening = rng.choice(["Your reference is", "The account number is", "The code is"])
    return Sentence("code", opening, dictated([digits]), digits, rng.choice(["", "thank you"]))


def email(rng: random.Random) -> Sentence:
    name, surname, host = rng.choice(NAMES), rng.choice(SURNAMES), rng.choice(["example", "gmail"])
    groups = (f"{name} dot {surname} at {host} dot com",)
    return Sentence("email", "My email is", groups, f"{name}.{surname}@{host}.com", "")


def recorded(rng: random.Random) -> Sentence:
    """Its digits are to be taken from recordings of people."""
    count = rng.randint(4, 10)
    digits = rng.choice([_digits(rng, count), _digits(rng, count), _with_run(rng, count, 3, count)])
    return Sentence("recorded", "The code is", dictated(list(digits)), digits, "")


KINDS: list[Callable[[random.Random], Sentence]] = [
    amount, large_amount, date, time, percentage, telephone, telephone, card, code, email,
    recorded, recorded,
]  # fmt: skip


def sentences(seed: int, each: int) -> list[Sentence]:
    rng = random.Random(seed)
    return [kind(rng) for _ in range(each) for kind in KINDS]
