"""Orders a week's headlines for a reader with little time: a company's own stories first, and each story once."""

import re
from collections.abc import Sequence
from functools import lru_cache

from bot.core.market import Headline

SAME_STORY = 0.7  # Two headlines that share this fraction of their words are taken for the same story.
_WORD = re.compile(r"\w+(?:\.\d+)?")
_SMALL_WORDS = frozenset(("a", "an", "and", "as", "at", "by", "for", "in", "inc", "is", "its", "of", "on", "s", "the"))
_LEGAL_FORM = re.compile(
    r"(?i)^the |\s*[(/].*|(?:[\s,.&]+(?:inc|corp|corporation|co|com|company|companies|ltd|plc|holdings|group)\b\.?)+"
)
# First words that many names share, so that they do not stand for any one company.
_COMMON_FIRST = re.compile(
    r"(?i)(advanced|american|analog|applied|automatic|bank|best|boston|capital|comfort|consumer|digital|dollar|energy|"
    r"first|general|global|health|home|interactive|international|johnson|morgan|national|new|public|royal|southern|"
    r"state|texas|trade|union|united|western)$"
)
# What headlines call a company, where its listed name does not say.
_ALSO_CALLED = {
    "AXP": "Amex",
    "DIS": "Disney",
    "GOOG": "Google",
    "GOOGL": "Google",
    "JNJ": "J&J",
    "KO": "Coke",
    "LLY": "Lilly",
    "META": "Facebook",
    "PG": "P&G",
    "XOM": "Exxon",
}
_OPINION = re.compile(r"(?i)\?|\bstocks? to (buy|invest|watch|own|sell)\b|\b(best|top) .*\bstocks?\b")
_LIST = re.compile(r"(, [A-Z][\w&.'’ -]{1,20}){2}")
_STORY, _COMMENT, _MENTION = range(3)


def ranked(headlines: Sequence[Headline], symbol: str, name: str) -> tuple[list[Headline], list[Headline]]:
    """Returns the company's own stories, facts before opinions, and then passing mentions, each newest first."""
    names = _names(symbol, name)
    kinds: tuple[list[Headline], ...] = ([], [], [])
    told: list[frozenset[str]] = []
    for (kind, words), headline in sorted(((_read(h.text, names), h) for h in headlines), key=lambda each: each[0][0]):
        if not any(len(words & other) >= SAME_STORY * len(words | other) for other in told):
            told.append(words)
            kinds[kind].append(headline)
    return kinds[_STORY] + kinds[_COMMENT], kinds[_MENTION]


def _read(text: str, names: re.Pattern[str]) -> tuple[int, frozenset[str]]:
    words = frozenset(_WORD.findall(text.lower())) - _SMALL_WORDS
    named = names.search(text)
    if not named or (named.start() > 0 and _LIST.search(text)):
        return _MENTION, words
    return _COMMENT if _OPINION.search(text) else _STORY, words


@lru_cache(maxsize=1024)
def _names(symbol: str, name: str) -> re.Pattern[str]:
    short = _LEGAL_FORM.sub("", name).strip()
    first = short.partition(" ")[0]
    names = {short, _ALSO_CALLED.get(symbol, ""), first if len(first) > 3 and not _COMMON_FIRST.match(first) else ""}
    # A name must start with a capital, or "visa" and "target" would count.
    spelt = [f"{re.escape(each[0])}(?i:{re.escape(each[1:])})" for each in sorted(names - {"", symbol})]
    ticker = re.escape(symbol.removesuffix("-USD"))
    spelt.append(ticker if len(ticker) > 1 else rf"(?<=[($:]){ticker}")
    either_apostrophe = re.sub("['’]", "['’]?", "|".join(spelt))
    return re.compile(rf"\b(?:{either_apostrophe})\b")
