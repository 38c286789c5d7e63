import re

from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from bot.reports.markdown import escape, single_spaced
from tests.support.markets import flat, rising, scaled, write_folder
from tests.support.paper_desk import PaperDesk

PIECES = [*"\\`*_[]()<>|&~#!$@:/\n\r\x1b -+.;a1", "**", "__", "&amp;", "<b>", "https://x.y", "www.x.y", "![", "]("]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_escaped_text_renders_as_the_same_plain_text(text):
    (line,) = MarkdownIt("commonmark").enable("strikethrough").parseInline(escape(f"a {text} z"))
    assert {token.type for token in line.children} == {"text"}
    shown = "".join(token.content for token in line.children)
    assert single_spaced(shown.replace("\u200b", "")) == single_spaced(f"a {text} z")
    assert not re.search(r"@\w|://|www\.|#\d", shown)


def test_the_journal_says_what_was_bought_and_why_what_was_refused_and_how_it_ended(tmp_path):
    prices = {"AAA": scaled(rising(), "2025-03-04", 0.8), "BBB": scaled(rising(), "2025-03-03", 1.05), "SPY": flat()}
    desk = PaperDesk(tmp_path, write_folder(tmp_path / "data", prices))
    for now in ("03T12:30", "03T16:20", "04T12:30", "04T16:20"):
        desk.run(f"2025-03-{now}")
    _, tuesday, monday = desk.journal().split("\n## ")
    assert "**Bought 44 AAA at $111.22.**\n  - *Why:* At $110.73 it is above its 50-day average" in monday
    assert "*Strongest case against:*" in monday
    assert re.search(r"Refused to buy 44 BBB.*\n.*MAX_PRICE:\* ask \$116.7\d; needs at most \$111.\d\d", monday)
    assert re.search(
        r"Sold 44 AAA at \$88.\d\d, by its stop.*\n.*Why:.*fell 10%.*\n.*Result:\* −\$9\d\d.\d\d \(−20.\d%\)", tuesday
    )
    assert re.search(r"Equity \$99,0\d\d.\d\d \(−\$9\d\d.\d\d\), cash \$99,0\d\d.\d\d, 0 holdings", tuesday)
