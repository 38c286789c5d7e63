from decimal import Decimal as D
from fractions import Fraction as F
from random import Random

from msgspec.structs import replace

from bot.core.market import Instrument
from bot.risk.buying import judge_buy
from bot.risk.caps import CAPS, Portfolio
from tests.risk.cases import CAUTIOUS, GOOD, changed

SECTORS = {"A": "oil", "B": "oil", "C": "oil", "D": "banks", "E": "banks", "F": "drugs"}
INSTRUMENTS = {symbol: Instrument(symbol, symbol, sector, "stock") for symbol, sector in SECTORS.items()}
SIZE_RULES = {cap.code for cap in CAPS} | {"NEW_POSITIONS"}


class World:
    """A random policy and book, in plain terms from which a test can work out the limits for itself."""

    def __init__(self, seed):
        random = self.random = Random(seed)

        def figure(low, high):
            return D(random.randint(low * 100, high * 100)) / 100

        self.limits = changed(
            CAUTIOUS,
            position_pct=figure(5, 50),
            order_pct=figure(2, 40),
            risk_at_stop_pct=figure(1, 6),
            trailing_stop_pct=figure(3, 30),
            cash_floor_pct=figure(0, 50),
            daily_deployment_pct=figure(10, 60),
            sector_pct=figure(15, 70),
            new_positions_a_week=random.randint(1, 6),
        )
        self.held = {symbol: figure(100, 20_000) for symbol in random.sample(sorted(SECTORS), random.randint(0, 5))}
        self.working = {symbol: figure(100, 5000) for symbol in random.sample(sorted(SECTORS), random.randint(0, 2))}
        self.opened = set(random.sample(sorted(SECTORS), random.randint(0, 2)))
        self.cash, self.filled, self.price = figure(10_000, 90_000), figure(0, 10_000), figure(5, 900)
        self.equity, self.symbol = self.cash + sum(self.held.values()), random.choice(sorted(SECTORS))
        self.portfolio = Portfolio(
            self.limits, INSTRUMENTS, self.equity, self.cash, dict(self.held), self.filled, set(self.opened)
        )
        for symbol, value in self.working.items():
            self.portfolio.add_buy(symbol, value)

    def verdict(self, qty, price):
        exposure = self.portfolio.exposure(self.symbol)
        facts = replace(GOOD, qty=D(qty), limit_price=price, exposure=exposure)
        facts = replace(facts, last_equity=self.equity, high_water=self.equity)
        return {violation.code for violation in judge_buy(facts, self.limits)}

    def really_breaks(self, value):
        def pct(amount):
            return 100 * F(amount) / F(self.equity)

        def after(symbol):
            return self.held.get(symbol, 0) + self.working.get(symbol, 0) + (value if symbol == self.symbol else 0)

        limits, spent = self.limits, value + sum(self.working.values())
        opened = self.opened | (self.working.keys() - self.held.keys())
        is_new = self.symbol not in opened and self.symbol not in self.held
        breaks = {
            "POSITION": pct(after(self.symbol)) > limits.position_pct,
            "SINGLE_ORDER": pct(value) > limits.order_pct,
            "RISK_AT_STOP": pct(after(self.symbol)) * F(limits.trailing_stop_pct) / 100 > limits.risk_at_stop_pct,
            "CASH_FLOOR": pct(self.cash - spent) < limits.cash_floor_pct,
            "DAILY_DEPLOYMENT": pct(self.filled + spent) > limits.daily_deployment_pct,
            "SECTOR": pct(sum(after(s) for s in SECTORS if SECTORS[s] == SECTORS[self.symbol])) > limits.sector_pct,
            "NEW_POSITIONS": is_new and len(opened) + 1 > limits.new_positions_a_week,
        }
        return {code for code, broken in breaks.items() if broken}


def test_an_order_is_refused_for_exactly_the_limits_that_it_breaks():
    verdicts = []
    for world in map(World, range(2000)):
        qty = 1 + int(world.random.randint(0, 25_000) / world.price)
        verdicts.append(world.verdict(qty, world.price))
        assert verdicts[-1] == world.really_breaks(qty * world.price)
    assert set().union(*verdicts) == SIZE_RULES
    assert verdicts.count(set()) > 200


def test_an_order_of_the_whole_headroom_is_approved_and_a_cent_more_is_refused_by_the_cap_that_binds():
    binding = set()
    for world in map(World, range(2000)):
        room, code = world.portfolio.headroom(world.symbol)
        assert code in world.verdict(1, room + D("0.01"))
        if room:
            assert world.verdict(1, room) == set()
        if shares := room // world.price:
            assert world.verdict(shares, world.price) == set()
        binding.add(code)
    assert binding == SIZE_RULES
