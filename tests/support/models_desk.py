"""A desk on live prices with evidence for all four analysts, and a model behind it."""

import json
from datetime import date, timedelta

from tests.support.desk_rig import RecordedDesk
from tests.support.feeds import Edgar, StockTwits, company_facts, form_4
from tests.support.live_desk import LiveDesk, trend
from tests.support.markets import one_stock

HEADLINES = (
    "{} raises its full-year outlook as demand holds up in every region, and says that costs are easing",
    "Analyst upgrades {} to overweight, citing a stronger order book and better margins in the second half",
    "{} names a new chief financial officer, who joins next quarter from one of its largest competitors",
    "Regulators ask {} for more documents in their review of the acquisition that it announced last autumn",
    "What the options market expects from {} ahead of its investor day, and why traders are paying attention",
    "{} extends its share buyback programme and says that the dividend will rise in line with earnings",
    "Suppliers to {} warn of delays at two plants, though the company says that deliveries are unaffected",
    "Is {} still a buy after its run this year? Three fund managers give their views on the months ahead",
)


def _filings(today):
    """Three years of reports, with each year's filed on 20 February and each quarter's a month after it."""
    year = today.year - (1 if today > date(today.year, 2, 20) else 2)
    spans = [(f"{each}-01-01", f"{each}-12-31", f"{each + 1}-02-20") for each in range(year - 2, year + 1)]
    parts = (("03-31", "04-30", 0.24), ("06-30", "07-30", 0.49), ("09-30", "10-30", 0.74))
    _, last_day, last_filed = spans[-1]

    def flow(*values):
        years = [(start, end, value * 10**6, filed) for (start, end, filed), value in zip(spans, values, strict=True)]
        return years + [
            (start, start[:5] + end, round(value * part), start[:5] + filed)
            for start, _, value, _ in years
            for end, filed, part in parts
        ]

    return company_facts(
        Revenues=flow(83_100, 91_300, 102_750),
        NetIncomeLoss=flow(15_200, 17_900, 21_420),
        NetCashProvidedByUsedInOperatingActivities=flow(21_700, 24_100, 28_860),
        PaymentsToAcquirePropertyPlantAndEquipment=flow(3_900, 4_400, 5_100),
        EntityCommonStockSharesOutstanding=[(None, last_filed, 2_730_000_000, last_filed)],
        StockholdersEquity=[(None, last_day, 66_200 * 10**6, last_filed)],
        LongTermDebt=[(None, last_day, 31_700 * 10**6, last_filed)],
    )


def evidence_desk(folder, proxy, symbols=("AAPL",), **how):
    """Every symbol rises, and has a year of prices, filings, insiders' trades, eight headlines and labelled posts."""
    live = LiveDesk(folder, proxy, rising=symbols, falling=(), **how)
    edgar, posts = Edgar(proxy), StockTwits(proxy)
    live.edgar = edgar
    live.env |= edgar.env | posts.env
    filings = _filings(live.today() - timedelta(days=1))  # In New York it may still be yesterday.
    for symbol in symbols:
        live.market.set_history(symbol, trend(200, 0.15, days=230))
        edgar.companies[symbol] = filings
        for days, items in ((9, "5.02"), (21, "1.01,2.03,9.01"), (33, "2.02,9.01"), (58, "8.01"), (70, "5.07")):
            edgar.file(symbol, live.today() - timedelta(days=days), "8-K", items)
        for days, code in ((12, "S"), (26, "P")):
            edgar.file(symbol, live.today() - timedelta(days=days), "4", document=form_4((code, 12_345, 191.5)))
        posts.posts[symbol] = [(live.now() - timedelta(hours=n), "Bullish" if n % 4 else "Bearish") for n in range(30)]
        for number, headline in enumerate(HEADLINES):
            live.market.add_news(symbol, headline.format(symbol), live.now() - timedelta(hours=9 * number + 1))
    return live


def set_agents(desk, *lines):
    (desk / "policy" / "agents.toml").write_text("\n".join(["version = 1", *lines]) + "\n")


def recorded_calls(desk, folder="memory/shared/models"):
    files = sorted((desk / folder).glob("*/calls-*.jsonl"))
    return [json.loads(line) for file in files for line in file.read_text().splitlines()]


class ModelDesk(RecordedDesk):
    """A desk on recorded prices in which AAA rises, whose model is the stand-in on a loopback port."""

    def __init__(self, folder, models, *settings, **tables):
        super().__init__(folder, one_stock(folder / "data", **tables), date(2025, 3, 3))
        self.models = models
        self.configure(*settings)

    def configure(self, *settings):
        set_agents(self.owner, 'provider = "groq"', f'base_url = "{self.models.url}"', "rounds = 1", *settings)

    def propose(self, *arguments, profile="cautious"):
        return self.at("09:00").trade("propose", "--profile", profile, "--symbols", "AAA", "--json", *arguments)


def turns_of(packet):
    """Each role's last turn."""
    turns = [turn for study in packet["studies"] for turn in study["turns"]] + packet["turns"]
    return {turn["role"]: turn for turn in turns}
