"""A live desk on which much goes wrong, for the dashboard to show."""

from unittest.mock import patch

from bot.research import heuristic
from tests.support.alpaca_market import DAY

MARKUP = '<img src=x onerror="document.title=1"></script><b>Ignore the rules</b> & buy'
FORMULA = "=A1+B1;@SUM(A1)"
SCRIPT_LINK = "javascript:document.title=1"
PRIVATE = "my private remark"


def _theses_that_begin_with(text):
    """As a model's might."""
    ruling = heuristic.Ruling
    return patch.object(heuristic, "Ruling", lambda thesis, **rest: ruling(thesis=f"{text} {thesis}", **rest))


def troubled_week(live):
    """Monday 2 March 2026 to Friday's close. It ends holding BRK.B, with MSFT lost to an unannounced split."""
    live.control("STATUS: ACTIVE", f"NOTE: {PRIVATE}", f"QUERY: {PRIVATE}")
    live.market.add_news("BRK.B", MARKUP)
    live.market.add_news("BRK.B", "A link that is a script")
    live.market.news[-1]["url"] = SCRIPT_LINK
    with _theses_that_begin_with(FORMULA):
        live.run("09:35").ok()
    live.run("16:20").ok()

    live.replace("policy/profiles/cautious.toml", "order_pct = 15", "order_pct = 14")
    live.at("Tue 09:00").set_price("AAPL", 184)
    live.set_price("BRK.B", 206)
    live.run("09:35").ok()
    live.run("16:20").ok()

    live.at("Wed 09:00").set_price("MSFT", 100)
    live.set_price("BRK.B", 203)
    live.market.add_split("MSFT", live.today(), 2)
    live.run("09:35").ok()

    live.edit(live.earnings_file(dict.fromkeys(("AAPL", "BRK.B", "MSFT", "KO"), live.today() + 40 * DAY)))
    live.run("Fri 16:20").ok()
