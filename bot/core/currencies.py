"""Listings outside the US, which are spelled as at Yahoo, and the currencies that they trade in."""

from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from bot.core.errors import BadInput
from bot.core.market import USD, Market
from bot.core.money import ZERO

# The Yahoo suffixes of the exchanges that quote in each unit. A listing may differ, as London's dollar funds do.
_SUFFIXES = {
    "AED": "AE", "ARS": "BA", "AUD": "AX XA", "BRL": "SA", "CAD": "TO V CN NE", "CHF": "SW", "CLP": "SN",
    "CNY": "SS SZ", "COP": "CL", "CZK": "PR", "DKK": "CO", "EGP": "CA", "GBp": "L", "HKD": "HK", "HUF": "BD",
    "EUR": "AS AT BE BR DE DU F HA HE HM IR LS MC MI MU PA RG SG TL VI VS", "IDR": "JK", "ILA": "TA", "INR": "NS BO",
    "ISK": "IC", "JPY": "T", "KRW": "KS KQ", "KWF": "KW", "MXN": "MX", "MYR": "KL", "NOK": "OL", "NZD": "NZ",
    "PHP": "PS", "PLN": "WA", "QAR": "QA", "RON": "RO", "SAR": "SR", "SEK": "ST", "SGD": "SI", "THB": "BK",
    "TRY": "IS", "TWD": "TW TWO", "USD": "IL", "VND": "VN", "ZAc": "JO",
}  # fmt: skip
_UNIT_BY_SUFFIX = {suffix: unit for unit, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_US_SHARE_CLASSES = {"MKC.V"}  # This US share class ends in a letter that is also an exchange's suffix.
# Pence, agorot, cents and fils: the currency of each, and how many make one of it.
SUBUNITS = {"GBp": ("GBP", 100), "GBX": ("GBP", 100), "ILA": ("ILS", 100), "ZAc": ("ZAR", 100), "KWF": ("KWD", 1000)}


class Currency(Struct, frozen=True):
    benchmark: str = ""  # The default benchmark, a broad fund that trades in this currency.
    # A backtest's default cash is multiplied by this, so that whole shares fit a weight as closely as in dollars.
    cash_multiple: int = 1


CURRENCIES = {
    "AUD": Currency("STW.AX"),
    "BRL": Currency("BOVA11.SA", 10),
    "CAD": Currency("XIU.TO"),
    "CHF": Currency("CSSMI.SW"),
    "CNY": Currency("510300.SS", 10),
    "EUR": Currency("EXSA.DE"),
    "GBP": Currency("ISF.L"),
    "HKD": Currency("2800.HK", 10),
    "INR": Currency("NIFTYBEES.NS", 100),
    "JPY": Currency("1306.T", 100),
    "KRW": Currency("069500.KS", 1000),
    "SGD": Currency("ES3.SI"),
    "TWD": Currency("0050.TW", 10),
    **dict.fromkeys(("CZK", "DKK", "MXN", "NOK", "SEK", "THB", "TRY", "ZAR"), Currency("", 10)),
    **dict.fromkeys(("ARS", "CLP", "COP", "HUF", "ISK"), Currency("", 1000)),
    **dict.fromkeys(("IDR", "VND"), Currency("", 10_000)),
}


def is_foreign(symbol: str) -> bool:
    stem, _, suffix = symbol.rpartition(".")
    return bool(stem) and suffix in _UNIT_BY_SUFFIX and symbol not in _US_SHARE_CLASSES


def usual_unit(symbol: str) -> str:
    """The unit in which the symbol's exchange quotes most of its listings."""
    return _UNIT_BY_SUFFIX[symbol.rpartition(".")[2]] if is_foreign(symbol) else USD


def currency_of(unit: str) -> tuple[str, int]:
    """Returns the currency of a price unit and the units in one of it, such as ("GBP", 100) for pence."""
    return SUBUNITS.get(unit, (unit, 1))


def cash_multiple(currency: str) -> int:
    return CURRENCIES.get(currency, Currency()).cash_multiple


def market_in(market: Market, currency: str) -> Market:
    """Returns the market with this currency and its benchmark, if it has one. The price floor is only for dollars."""
    if currency == market.currency:
        return market
    return replace(market, currency=currency, benchmark=CURRENCIES.get(currency, Currency()).benchmark, min_price=ZERO)


def common_currency(currencies: Mapping[str, str]) -> str:
    """The one currency of these symbols. Raises BadInput, which names them, if they have several."""
    symbols_in: dict[str, list[str]] = {}
    for symbol, currency in sorted(currencies.items()):
        symbols_in.setdefault(currency, []).append(symbol)
    if len(symbols_in) > 1:
        groups = [
            f"{', '.join(symbols[:5])}{f' and {len(symbols) - 5} more' if symbols[5:] else ''} in {currency}"
            for currency, symbols in symbols_in.items()
        ]
        raise BadInput(f"One backtest has one currency, but these differ: {'; '.join(groups)}. Test each apart.")
    return next(iter(symbols_in), USD)
