"""A data folder: price files, and the optional tables beside them."""

import re
from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import date
from decimal import Decimal
from functools import cache, partial
from pathlib import Path
from urllib.parse import quote

from msgspec.structs import replace

from bot.adapters.cores import do_on_cores
from bot.adapters.files.actions import (
    Listed,
    Payments,
    Splits,
    dividends_to_pay,
    reorganizations_to_apply,
    splits_and_payments,
)
from bot.adapters.files.basis import BASIS_FILE, Payer, check_presumed, conflict, judge, read_basis
from bot.adapters.files.companies import COMPANIES, YIELDS, read_companies, read_yields
from bot.adapters.files.currencies import CURRENCIES_FILE, in_whole_units
from bot.adapters.files.dataset import Dataset
from bot.adapters.files.listings import (
    SYMBOL_NAMES,
    implied_kind,
    read_earnings,
    read_funds,
    read_instruments,
    read_sectors,
    rows_for,
    symbol_or_none,
)
from bot.adapters.files.news import read_headlines
from bot.adapters.files.numbers import Numbers
from bot.adapters.files.policy import INSTRUMENTS, TEMPLATE
from bot.adapters.files.prices import PriceFile, may_hold_several, read_prices
from bot.adapters.files.reorganizations import read_reorganizations
from bot.adapters.files.series import DESKS_SERIES, SERIES, SeriesFiles, read_closes
from bot.adapters.files.table import CsvTable, Layout
from bot.core.actions import in_order
from bot.core.dates import Dates
from bot.core.errors import BadInput, Problem, attempt
from bot.core.market import Bars, CorporateAction, Split
from bot.core.text import Unreadable, close_match, shown, squash

MAX_PRICE_FILES = 5_000
SIDE_FILES = (
    "sectors.csv",
    "earnings.csv",
    "dividends.csv",
    "splits.csv",
    "reorganizations.csv",
    "news.jsonl",
    CURRENCIES_FILE,
    YIELDS,
    BASIS_FILE,
)
_PRICE_ENDINGS = (".csv", ".tsv", ".us.txt")
_EX_DATE = ["exdate", "exdividenddate", "effectivedate", "executiondate", "date"]
_SIZES = {
    "amount": ["amount", "dividend", "dividends", "cashamount", "divcash"],
    "ratio": ["ratio", "split", "splitratio", "splitfactor", "stocksplits", "factor"],
}
_RATIO = re.compile(r"(?<=\d) ?(?::|/|-?for-?) ?(?=\d)", re.IGNORECASE)
# Words and dates that vendors and people put in a price file's name beside the ticker.
_FILLER = re.compile(
    r"(?<![a-z0-9])(historical(data|prices|quotes)?|history|hist|daily|data|prices?|quotes?|stocks?|etf|download|"
    r"export|adjusted|ohlcv?|eod|1d|\d+y|yahoo|yfinance|classic|nasdaq|nyse|amex|bats|stooq|tiingo|alphavantage|"
    r"investing|macrotrends|barchart|nysearca|arca|xnas|xnys|arcx|\d\d-\d\d-\d{4}|\d{4,}(-\d\d)*|(?<=1d_)[0-9a-f]{5}|"
    r"\(\d+\))(?![a-z0-9])|[._]us(_d)?(?![a-z0-9])",
    re.IGNORECASE,
)
# Matches file names of indexes (^GSPC, with the caret escaped or dropped), futures (=F) and currencies (=X). No listed
# stock or fund has one of the bare names here.
_INDEX = re.compile(
    r"\^|%5E|(=|%3D)[FX](?![a-z0-9])|S&?P ?500|(?<![a-z0-9])(GSPC|SPX|DJI|IXIC|NDX|RUT|VIX)(?![a-z0-9])", re.IGNORECASE
)
_LEGAL_FORM = re.compile(r"(?i)[ .,]+(inc|corp|corporation|co|com|company)\b")


def load_dataset(
    data: Path, symbols: Collection[str] | None = None, desk: Path | None = None, watch: Collection[str] = ()
) -> Dataset:
    """Read a folder or one price file, or only these symbols of it. A symbol with no prices is left out.

    What the instruments of `desk` call a fund is one here too. An index is read only if `watch` names it.
    """
    notes: list[str] = []
    folder = None if data.is_file() else data
    files = _files_in(folder) if folder else []
    side = {path.name.lower(): path for path in files if path.name.lower() in SIDE_FILES}
    paths = _price_paths(folder, files, notes) if folder else [data]
    if not folder and (beside := [name for name in SIDE_FILES if data.with_name(name).exists()]):
        notes.append(f"Only {shown(data.name)} is read. Name its folder to use {' and '.join(beside)} too.")
    indexes, paths = _read_indexes(paths, [symbol for symbol in watch if symbol.startswith("^")])
    # Made-up prices count as unadjusted, though they do not drop on ex-dates.
    synthetic = any(path.name == "SYNTHETIC" for path in files)
    stated = read_basis(side[BASIS_FILE]) if BASIS_FILE in side else False if synthetic else None
    prices, actions, due, splits = _prices_and_actions(paths, side, stated, symbols, notes)
    if not prices and symbols is None:
        raise BadInput(Problem(str(data), 0, "an index is never traded", "Add the prices of stocks or funds."))
    if suspected := [problem for each in splits.values() for problem in each.suspected]:
        raise BadInput(suspected)

    @cache
    def whole_folder() -> list[Payer]:
        with suppress(BadInput):  # A mistake in a symbol that was not asked for stops nothing.
            return _unstated(_prices_and_actions(paths, side, stated, None, [])[2]) if symbols else []
        return []

    for symbol, each in due.items():
        if BASIS_FILE in side and each.prices.told_by != "line" and each.prices.holds_dividends != stated:
            cause = f"its columns and {BASIS_FILE} disagree on whether the prices of {symbol} hold their dividends"
            raise conflict(each.prices.label, cause)
    check_presumed([each.payer(s) for s, each in due.items() if each.prices.told_by == "layout" and stated is None])
    judged = judge(_unstated(due), whole_folder, folder)
    actions += dividends_to_pay(due, judged, notes)
    adjusted = {symbol for symbol, file in prices.items() if judged.get(symbol, file.holds_dividends)}
    funds = _funds_of(desk, notes) if desk else frozenset()
    dataset = Dataset(
        bars={symbol: file.bars for symbol, file in prices.items()},
        instruments=read_sectors(side["sectors.csv"], prices) if "sectors.csv" in side else None,
        earnings=read_earnings(side["earnings.csv"], prices) if "earnings.csv" in side else None,
        actions=tuple(in_order(actions)),
        headlines=read_headlines(side["news.jsonl"], prices, notes) if "news.jsonl" in side else None,
        notes=tuple(notes),
        synthetic=synthetic,
        companies=read_companies(folder / COMPANIES, prices) if folder else {},
        yields=read_yields(side[YIELDS]) if YIELDS in side else [],
        lacks_dividends=not (due or synthetic or all(file.holds_dividends for file in prices.values())),
        without_dividends=frozenset(s for s in prices.keys() - due.keys() - adjusted if implied_kind(s) != "crypto"),
        adjusted_for={
            symbol: _adjusted_for(file, splits[symbol], symbol in adjusted, "splits.csv" in side)
            for symbol, file in prices.items()
            if not synthetic and implied_kind(symbol) != "crypto"
        },
        lists_splits="splits.csv" in side,
        funds=funds,
        indexes=indexes,
        series=SeriesFiles((*([folder / SERIES] if folder else []), *([desk / DESKS_SERIES] if desk else []))),
    )
    return in_whole_units(dataset, side.get(CURRENCIES_FILE))


def _read_indexes(paths: list[Path], wanted: Collection[str]) -> tuple[dict[str, Bars], list[Path]]:
    """Reads the wanted indexes. Returns their bars, and the paths other than the indexes' own files."""
    found, own_files = {}, []
    for index in wanted:
        # A browser may escape the caret of ^VIX, and people often drop it.
        spellings = {squash(index), squash(quote(index))}
        named = [p for p in paths if _INDEX.search(p.stem) and squash(_FILLER.sub("", p.stem)) in spellings]
        if len(named) > 1:
            raise BadInput(Problem(str(named[1]), 0, f"{named[0].name} also holds prices for {index}", "Remove one."))
        if named:
            found[index] = read_closes(named[0])
            own_files += named
        else:
            files = (file for path in paths if may_hold_several(path) for file in read_prices(path, [index]))
            if own := next((file for file in files if (file.symbol or "").upper() == index), None):
                found[index] = own.bars
    return found, [path for path in paths if path not in own_files]


def _adjusted_for(file: PriceFile, splits: Splits, holds_dividends: bool, is_listed: bool) -> list[Split] | None:
    """The splits that the file's prices are already adjusted for, or None if they cannot all be known.

    The line `prices: as traded` does not settle it, since owners of split-adjusted prices write it to get dividends.
    """
    is_known = (is_listed or file.has_split_column) and not (holds_dividends or splits.may_hold_later)
    return splits.held if is_known else None


def _funds_of(desk: Path, notes: list[str]) -> frozenset[str]:
    try:
        return read_funds(desk / INSTRUMENTS, INSTRUMENTS) if (desk / INSTRUMENTS).exists() else frozenset()
    except BadInput:
        notes.append(f"{INSTRUMENTS} cannot be read, so only the folder's sectors.csv says what is a fund.")
        return frozenset()


def _prices_and_actions(
    paths: list[Path], side: dict[str, Path], stated: bool | None, symbols: Collection[str] | None, notes: list[str]
) -> tuple[dict[str, PriceFile], list[CorporateAction], dict[str, Payments], dict[str, Splits]]:
    """Reads the prices. Also returns the actions to apply other than dividends, the dividends, and the splits."""
    prices = {
        symbol: replace(file, holds_dividends=stated) if file.holds_dividends is None else file
        for symbol, file in _read_all(paths, symbols, notes).items()
    }
    notes += [f"{symbol}: {note}." for symbol, file in prices.items() for note in file.notes]
    splits = _read_actions(side.get("splits.csv"), prices, "ratio", _ratio)
    dividends = _read_actions(side.get("dividends.csv"), prices, "amount", _amount)
    path = side.get("reorganizations.csv")
    listed = read_reorganizations(path, prices, _ratio, _amount) if path else []
    reorganizations = reorganizations_to_apply(listed, prices, notes)
    actions: list[CorporateAction] = [*reorganizations]
    due, found = {}, {}
    for symbol, file in prices.items():
        found[symbol], payments = splits_and_payments(
            symbol, file, splits.get(symbol, []), dividends.get(symbol, []), reorganizations, notes
        )
        actions += found[symbol].applied
        if payments.paid:
            due[symbol] = payments
    return prices, actions, due, found


def _unstated(due: dict[str, Payments]) -> list[Payer]:
    return [each.payer(symbol) for symbol, each in due.items() if each.prices.holds_dividends is None]


def _files_in(folder: Path) -> list[Path]:
    try:  # Hidden files, and the lock files of an open spreadsheet, are skipped.
        return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "~$")))
    except OSError as error:
        remedy = "Name a folder of daily price files, such as AAPL.csv and SPY.csv."
        raise BadInput(Problem(str(folder), 0, f"this folder cannot be read ({error.strerror})", remedy)) from None


def _price_paths(folder: Path, files: list[Path], notes: list[str]) -> list[Path]:
    others = [path for path in files if path.name.lower() not in SIDE_FILES]
    daily = next((path for path in files if path.name.lower() == "daily" and path.is_dir()), None)
    inside = _files_in(daily) if daily else []
    paths = [path for path in (inside if daily else others) if path.name.lower().endswith(_PRICE_ENDINGS)]
    for path in sorted({*others, *inside} - {*paths}):
        if meant := close_match(path.name, SIDE_FILES, 0.85):
            notes.append(f"{shown(path.name)} is not read. Did you mean to name it {meant}?")
        elif path.name.lower().endswith((*_PRICE_ENDINGS, ".xlsx", ".xls", ".ods", ".numbers")):
            notes.append(f"{shown(path.name)} is not read. Prices belong in {daily or folder}, as CSV files.")
    if not paths:
        remedy = "Put in one CSV file for each symbol, such as AAPL.csv and SPY.csv."
        raise BadInput(Problem(str(daily or folder), 0, "there are no price files here", remedy))
    if len(paths) > MAX_PRICE_FILES:
        raise BadInput(Problem(str(folder), 0, f"there are over {MAX_PRICE_FILES:,} price files", "Remove some."))
    return paths


def _read_all(paths: list[Path], wanted: Collection[str] | None, notes: list[str]) -> dict[str, PriceFile]:
    prices: dict[str, PriceFile] = {}
    problems: list[Problem] = []
    names = {path: symbol_in_name(path, notes) for path in paths}
    unasked = {path for path, named in names.items() if named and wanted is not None and named not in wanted}
    asked = [path for path in paths if path not in unasked and not _INDEX.search(path.stem)]
    read_ahead = dict(zip(asked, do_on_cores([partial(_read_file, path, wanted) for path in asked]), strict=True))
    for path in sorted(paths, key=unasked.__contains__):
        # A file named after a symbol that is not wanted is still read if it may hold several, and a wanted one is
        # missing.
        if path in unasked and (prices.keys() >= set(wanted or ()) or not may_hold_several(path)):
            continue
        left_out = f"{shown(path.name)} is left out, since an index, a future or a currency is never traded."
        if _INDEX.search(path.stem) and not may_hold_several(path):
            notes.append(left_out)
            continue
        files, own_notes, own_problems = read_ahead.get(path) or _read_file(path, wanted)
        notes += own_notes
        problems += own_problems
        try:
            for file in files:
                if _INDEX.search(file.symbol or path.stem):
                    notes.append(left_out if not file.among_others else f"{file.symbol} is an index, and is left out.")
                    continue
                symbol = _symbol_of(file, None if file.among_others else names[path])
                if (wanted is None or symbol in wanted) and prices.setdefault(symbol, file) is not file:
                    cause = f"{Path(prices[symbol].label).name} also holds prices for {symbol}"
                    problems.append(Problem(file.label, 0, cause, "Remove one, or rename it after its own ticker."))
        except BadInput as error:
            problems += error.problems
    if problems:
        raise BadInput(problems)
    return dict(sorted(prices.items()))


def _read_file(path: Path, wanted: Collection[str] | None) -> tuple[list[PriceFile], list[str], list[Problem]]:
    """Returns the notes and the mistakes with the prices, since this may run in another process."""
    notes, problems = list[str](), list[Problem]()
    return attempt(problems, read_prices, path, wanted, notes) or [], notes, problems


def _symbol_of(file: PriceFile, named: str | None) -> str:
    own = symbol_or_none(file.symbol or "")
    if named and own and squash(named) not in squash(own):
        cause = f"the file is named after {named}, but says inside that it holds {own}"
        raise BadInput(Problem(file.label, 0, cause, f"Rename it to {own}.csv, or correct the symbol inside."))
    if symbol := named or own:
        return symbol
    cause = "the file's name does not tell whose prices these are"
    raise BadInput(Problem(file.label, 0, cause, "Rename it after the ticker, such as AAPL.csv."))


def _read_actions(
    path: Path | None, symbols: Collection[str], size: str, parse: Callable[[Numbers, str], Decimal]
) -> dict[str, list[Listed]]:
    if path is None:
        return {}
    columns = {"symbol": SYMBOL_NAMES, "ex_date": _EX_DATE, size: _SIZES[size]}
    table = CsvTable.read(path, str(path), Layout(columns, tuple(columns)))
    dates, numbers = Dates(table.cells("ex_date")), Numbers(table.cells(size))
    found: dict[str, dict[date, Listed]] = {}
    for symbol, row in rows_for(table, symbols):
        day, value = table.value(row, "ex_date", dates.day), table.value(row, size, lambda cell: parse(numbers, cell))
        if day and value:
            first = found.setdefault(symbol, {}).setdefault(day, Listed(day, value, table.label, row.line))
            if first.size != value:
                cause = f"{symbol} has another {size} for {day} on line {first.line}"
                table.report(row.line, cause, "Keep one row for the day, with the total.")
    table.finish()
    return {symbol: list(by_day.values()) for symbol, by_day in found.items()}


def _amount(numbers: Numbers, cell: str) -> Decimal:
    if not 0 <= (amount := numbers.read(cell)) < 10**9:
        raise Unreadable(cell, "is not a possible dividend", "Write dollars for each share, as in 0.25.")
    return amount


def _ratio(numbers: Numbers, cell: str) -> Decimal:
    new, old, *rest = [*map(numbers.read, _RATIO.split(cell[:60])), Decimal(1)]
    if len(rest) > 1 or not all(Decimal("1e-6") <= shares <= 10**6 for shares in (new, old)):
        raise Unreadable(cell, "is not a split", "Write new shares for each old one, as in 4 or 1:10.")
    return new / old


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
    if stem.isalpha() and stem.isupper():  # A name all in capitals is a ticker, even a filler word such as EOD.
        return symbol_or_none(stem)
    rest = re.sub(r"(?i)^([a-z]+)[_ ]([a-c]|usd)$", r"\1-\2", _FILLER.sub("_", stem).strip("_-., "))
    if symbol := symbol_or_none(stem if rest == stem else rest if rest.isupper() or rest.islower() else ""):
        return symbol
    # In a name of several words, the ticker is the only word in capitals.
    tickers = [word for word in re.split(r"[_\s,]+", rest) if word.isupper()]
    return symbol_or_none(tickers[0]) if len(tickers) == 1 else None
