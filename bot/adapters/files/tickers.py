"""Whose prices a file holds, by its name."""

import re
from functools import cache
from pathlib import Path

from bot.adapters.files.listings import read_instruments, symbol_or_none
from bot.adapters.files.policy import INSTRUMENTS, TEMPLATE
from bot.core.spelling import shown, squash

# What sources and people put in a file's name beside the ticker.
_FILLER = re.compile(
    r"(?<![a-z0-9])(historical(data|prices|quotes)?|history|hist|daily|data|prices?|quotes?|stocks?|etf|download|"
    r"export|adjusted|ohlcv?|eod|1d|\d+y|yahoo|yfinance|classic|nasdaq|nyse|amex|bats|stooq|tiingo|alphavantage|"
    r"investing|\d{4,}(-\d\d)*|\(\d+\))(?![a-z0-9])|[._]us(_d)?(?![a-z0-9])",
    re.IGNORECASE,
)
_LEGAL_FORM = re.compile(r"(?i)[ .,]+(inc|corp|corporation|co|com|company)\b")


def symbol_in_name(path: Path, notes: list[str]) -> str | None:
    ticker, words = _ticker(path.stem), _FILLER.sub("", path.stem)
    # Investing.com names its files after the company: "Apple Stock Price History", "NVIDIA Stock Price History".
    company = _companies().get(squash(_LEGAL_FORM.sub("", words))) if words != path.stem else None
    if company and company != ticker:
        notes.append(f"{shown(path.name)} is read as {company}. If that is wrong, rename it after its ticker.")
    return company or ticker


@cache
def _companies() -> dict[str, str]:
    shipped = read_instruments(TEMPLATE / INSTRUMENTS, INSTRUMENTS)
    return {squash(each.name): symbol for symbol, each in shipped.items()}


def _ticker(stem: str) -> str | None:
    if stem.isalpha() and stem.isupper():  # Even EOD is a ticker.
        return symbol_or_none(stem)
    rest = re.sub(r"(?i)^([a-z]+)[_ ]([a-c]|usd)$", r"\1-\2", _FILLER.sub("_", stem).strip("_-., "))
    if symbol := symbol_or_none(stem if rest == stem else rest if rest.isupper() or rest.islower() else ""):
        return symbol
    # Among other words a ticker is in capitals, unlike a company's name.
    tickers = [word for word in re.split(r"[_\s,]+", rest) if word.isupper()]
    return symbol_or_none(tickers[0]) if len(tickers) == 1 else None
