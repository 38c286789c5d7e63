import bot
from bot.adapters.files.policy import TEMPLATE
from bot.adapters.stores.folder import FolderStore
from bot.app.profiles import find_profile
from bot.core.calendar import Calendar
from bot.ledger.history import History
from bot.reports.why import MOST_ITEMS, Explainer, short_day
from tests.support.markets import rising, write_folder


def test_a_question_gets_the_record_of_its_symbol_or_else_the_latest_trades(tmp_path):
    def weights(market, book):
        return {"OLD": 0.1} if market.day.year == 2024 else {"NEW": 0.1} if market.day.day < 15 else {}

    data = write_folder(tmp_path / "data", {"OLD": rising("2024-06-03"), "NEW": rising("2024-06-03")})
    fills = bot.backtest(data, "aggro", strategy=weights, out=tmp_path / "out").fills
    profile, history = find_profile(TEMPLATE, "aggro"), History(FolderStore(tmp_path / "out"), "aggro")
    explainer = Explainer(history, history.recent().book, Calendar(profile.market), profile)
    record = explainer.on_question("Why was OLD sold?", {})
    assert record.startswith("OLD. Wanted: On 30 Apr 2025, object gave it no weight. 2 Jan 2025: Sold")
    latest = explainer.on_question("How is it going?", {})
    assert latest.startswith(short_day(fills[-1]["time"].date())) and latest.count(" NEW at ") == MOST_ITEMS
