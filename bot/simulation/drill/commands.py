"""Simulates the owner's `/sell` messages. A GitHub comment arrives at once, and a Telegram message at a later run."""

from decimal import Decimal
from random import Random

from msgspec.structs import replace

from bot.core.errors import BadInput
from bot.core.money import plain, round_down
from bot.core.paths import CONTROL_PATH
from bot.publish.commands import Command, parse_command
from bot.publish.sales import ProfileBooks, accept_sale
from bot.simulation.drill.invariants import Wish
from bot.simulation.drill.remote import Clone
from bot.simulation.drill.venue_spec import NAME
from bot.simulation.drill.world import World

OTHER = "other"  # A second profile, which shares the switch's file and holds the same symbols.
CONDITIONS = (" at the close", " on Friday", "\nif it falls", " 20 percent", " .5", "?")


class OwnersMessages:
    def __init__(self, world: World, seed: int) -> None:
        # The commands use their own random generator, so that they do not change a seed's other random draws.
        self._world, self._random = world, Random(f"commands {seed}")
        self._chance = self._random.choice((0, 0, 0.3, 0.6))
        self._overtaken: set[str] = set()
        self._unread: list[tuple[Command, str, Wish | None]] = []

    def before_wake_up(self) -> None:
        world, random = self._world, self._random
        today, held = world.calendar.day_of(world.clock.now()), list(world.exchange.balances[-1].held)
        plans = world.invariants.intents.items()
        buys = [symbol for (day, symbol), intent in plans if day == today and intent.action == "buy"]
        # A buy between a request and its sale is too rare by chance, so each planned top-up gets a delayed request.
        if self._chance and (top_ups := [each for each in buys if each in held and each not in self._overtaken]):
            self._overtaken.update(top_ups)
            for symbol in top_ups:
                self._send(symbol, None, NAME, "", is_comment=False)
            return
        if random.random() < self._chance and (symbols := [*held, *buys]):
            symbol = random.choice(symbols)
            if random.random() < 0.5:  # Send a delayed request first, which the message below will supersede.
                self._send(symbol, None, NAME, "", is_comment=False)
            self._write(symbol)
        if random.random() < 0.6:  # In the other cases Telegram is unreadable, and the messages stay queued.
            while self._unread:
                self._hear(*self._unread.pop(0))

    def _write(self, symbol: str) -> None:
        world, random = self._world, self._random
        part = world.exchange.truth.stakes[symbol].ours * Decimal(random.randint(1, 6)) / 10
        qty = max(round_down(part, world.exchange.spec.market.qty_step), Decimal(1)) if random.random() < 0.6 else None
        profile = OTHER if random.random() < 0.2 else NAME
        condition = random.choice(CONDITIONS) if random.random() < 0.2 else ""
        self._send(symbol, qty, profile, condition, is_comment=random.random() < 0.5)

    def _send(self, symbol: str, qty: Decimal | None, profile: str, condition: str, *, is_comment: bool) -> None:
        world = self._world
        text = f"/sell {symbol}{f' {plain(qty)}' if qty else ''} {profile}{condition}"
        command = parse_command(text, "owner", world.clock.now())
        assert command
        wish = Wish(symbol, qty, command.at) if profile == NAME and not condition else None
        world.faults.count("sell_by_comment" if is_comment else "sell_by_telegram", repr(text))
        if is_comment:
            self._hear(command, profile, wish)
        else:
            self._unread.append((command, profile, wish))
        world.clock.sleep(2)

    def _hear(self, command: Command, profile: str, wish: Wish | None) -> None:
        world = self._world
        try:
            with world.faults.suspended():
                desk = world.desk(world.process("the command"), Clone())
                account = ProfileBooks(replace(desk.profile, name=profile), desk.ledger.book, desk.ledger.history)
                sale = accept_sale(command, [account], desk.store.read(CONTROL_PATH), world.clock.now())
        except BadInput as error:
            world.faults.note(f"the desk replies: {error}")
            return
        world.faults.note(f"the desk replies: {sale.reply}")
        world.remote.files = world.remote.files | {CONTROL_PATH: sale.control}
        if wish:
            self._grant(wish)

    def _grant(self, wish: Wish) -> None:
        """Notes a valid request. It replaces earlier ones for the symbol, unless a run may have started on them."""
        wishes, wish.runs_before = self._world.invariants.wishes, self._world.counts["runs"]
        same = [each for each in wishes if each.symbol == wish.symbol]
        if all(each.written < wish.written for each in same):
            wishes[:] = [each for each in wishes if each not in same or each.runs_before < wish.runs_before]
            wishes.append(wish)
