"""An outside agent that answers a briefing at random. It ignores the limits, so only the gateway keeps them."""

from datetime import datetime
from decimal import Decimal
from random import Random

from bot.core.briefing import Briefing
from bot.core.calendar import DAY
from bot.core.evidence import Assessment, Claim, Packet, Study, Turn
from bot.core.money import cents, round_down
from bot.core.plan import WEIGHTS_ENGINE, Buy, Exit, Plan, Trim, Weight
from bot.research.pipeline import plan_of
from bot.routines.desk import Desk

WHY = "Drilled."
Intent = Buy | Trim | Exit


def choose(briefing: Briefing, prices: dict[str, Decimal], step: Decimal, random: Random) -> list[Intent]:
    held = {holding.symbol: holding.qty for holding in briefing.holdings}
    intents: list[Intent] = []
    for symbol in random.sample([dossier.symbol for dossier in briefing.dossiers], len(briefing.dossiers)):
        price, throw = prices[symbol], random.random()
        if symbol in held and throw < 0.15:
            intents.append(Exit(action="exit", symbol=symbol, reason=WHY))
        elif symbol in held and throw < 0.45:
            if qty := round_down(held[symbol] * random.randint(2, 6) / 10, step):
                intents.append(Trim(action="trim", symbol=symbol, qty=qty, reason=WHY))
        elif throw < (0.85 if symbol in held else 0.7):
            buy = Buy(
                action="buy",
                symbol=symbol,
                qty=round_down(briefing.equity * random.randint(25, 100) / 1000 / price, step),
                max_price=cents(price * Decimal("1.05")),
                exit_level=cents(price * random.randint(80, 97) / 100),
                target=cents(price * random.randint(106, 125) / 100),
                confidence=0.7,
                thesis=WHY,
                invalidation=WHY,
                review_date=briefing.day + DAY,
            )
            intents.append(buy)
    return intents


def forge(desk: Desk) -> tuple[Packet, Plan | None]:
    """Forges a plan that claims to be the strategy's weights, which the desk must refuse."""
    name, profile, now = desk.plan_store.next_id(desk.today()), desk.profile.name, desk.clock.now()
    packet = Packet(version=2, id=name, profile=profile, decided_at=now, engine=WEIGHTS_ENGINE, studies=[])
    weights = [Weight(action="weight", symbol=symbol, weight=0.19) for symbol in desk.universe.instruments]
    return packet, plan_of(desk.today(), packet, weights)


def _turn(source: str) -> Turn:
    return Turn(role="bull", stance="bullish", summary=WHY, claims=[Claim(text=WHY, source=source)])


def write_up(briefing: Briefing, intents: list[Intent], now: datetime) -> tuple[Packet, Plan | None]:
    view = Assessment(
        rating="candidate",
        confidence=0.7,
        thesis=WHY,
        counterargument=WHY,
        unknowns=[],
        invalidation=WHY,
        review_date=briefing.day + DAY,
    )
    symbols = {intent.symbol for intent in intents if isinstance(intent, Buy)}
    studies = [
        Study(symbol=dossier.symbol, sources=dossier.sources, turns=[_turn(dossier.sources[0].id)], assessment=view)
        for dossier in briefing.dossiers
        if dossier.symbol in symbols
    ]
    name, profile = briefing.packet_id, briefing.profile
    packet = Packet(version=2, id=name, profile=profile, decided_at=now, engine="drill", studies=studies)
    return packet, plan_of(briefing.day, packet, intents)
