"""One wake-up: guard, propose, store, execute. Each step can also be run alone, with only its own secrets."""

from collections.abc import Callable
from datetime import timedelta
from functools import partial
from typing import Literal

from bot.core.briefing import Briefing
from bot.core.errors import RoleFailed, StrategyFailed, Unavailable
from bot.core.events import FILE_ALERTS, Noted, Routine, RoutineMissed
from bot.core.evidence import Packet
from bot.core.notify import ChatState
from bot.core.plan import Plan
from bot.core.switch import record_switch, unrecorded_switch
from bot.gateway.context import Gateway
from bot.gateway.entries import buy, pending_buys
from bot.gateway.repair import on_its_own
from bot.gateway.sync import AccountState, BrokerView, read_account
from bot.reports.failed_runs import cause_of_miss
from bot.routines.adopt import adopt, keep_profile, note_setup
from bot.routines.approval import decision_waiting
from bot.routines.brief import Briefer, Replies, Request, record_briefing
from bot.routines.close import close_day
from bot.routines.desk import Desk, Mode
from bot.routines.earnings import tend_calendar
from bot.routines.guard import RunResult, final_reconcile, guard, read_control, sell_as_planned, sell_as_requested
from bot.routines.idle import is_needless
from bot.routines.prices_seen import record_prices
from bot.routines.propose import propose, propose_step, store_step
from bot.routines.rebalance import follow_weights, note_strategy
from bot.routines.sharing import take_shared
from bot.routines.timetable import LAST_BUY, REVIEWS, Agenda

Step = Literal["guard", "propose", "store", "execute"]
GUARD_LIFE = timedelta(minutes=1)
Listen = Callable[[], ChatState]  # A function that carries out the owner's waiting Telegram commands.


def is_idle(desk: Desk, only: Routine | None = None) -> bool:
    """Whether a run has nothing to do, judged without the broker. In market hours there are always exits to check."""
    book, now = desk.ledger.book, desk.clock.now()
    if desk.calendar.open_session(now) or not book.opening:  # A new account may hold shares with no stop.
        return False
    if unrecorded_switch(desk.store, desk.profile.name):
        return False
    agenda = desk.timetable.agenda(book, now, only)
    return not (agenda.due or agenda.missed or book.unfinished() or decision_waiting(desk))


def wake(desk: Desk, only: Routine | None = None, step: Step | None = None, listen: Listen | None = None) -> RunResult:
    run = _Run(desk, only, listen)
    if step is None:
        run.listen()
    match step:
        case "propose":
            if not desk.problems:
                propose_step(desk)
        case "store":
            store_step(desk)
        # A file that had a mistake is read again, as it may have been mended.
        case _ if is_idle(desk, only) and not any(map(desk.ledger.book.alert, FILE_ALERTS)):
            pass
        case "guard":
            run.guard_step()
        case "execute":
            store_step(desk)  # This does nothing unless the store step was skipped or failed.
            run.execute_step()
        case None:
            run.every_step()
    return run.result


def run_exits(desk: Desk) -> None:
    """Makes only the sales that a price or the owner calls for. The full wake-up that follows reports any fault."""
    if desk.ledger.book.holdings and not desk.problems and desk.calendar.open_session(desk.clock.now()):
        with desk.gateway("exits") as gateway:
            note_strategy(desk)
            control = read_control(gateway, result := RunResult())
            guard(gateway, control, result)
            sell_as_requested(gateway, control, result)


class _Run:
    """One wake-up's state.

    The agenda and the plan are reread under each lease, as another run may have changed them.
    """

    agenda: Agenda
    plan: Plan | None
    packet: Packet | None

    def __init__(self, desk: Desk, only: Routine | None, listen: Listen | None) -> None:
        self.desk, self.only, self.result = desk, only, RunResult(problems=list(desk.problems))
        self._request: Request | None = None  # A strategy or MCP request, to be run once the lease is released.
        self._listen, self._chat = listen, ChatState.READ
        self._view: BrokerView | None = None  # The broker's state at the last reconciliation under this lease.

    def listen(self) -> None:
        if self._listen:
            self._chat = self._listen()

    def every_step(self) -> None:
        with self.desk.gateway("wake-up") as gateway:
            briefing = self._guard(gateway)
            if is_done := not (briefing or self._request):
                self._trade(gateway)
        if is_done:
            self._review()
            return
        if briefing := briefing or self._briefing_from_replies(then_trade=self.desk.is_portfolio):
            try:  # The lease is free during the research, so that another wake-up can still run the exits.
                propose(self.desk, briefing)
            except RoleFailed as error:
                self.result.failures.append(f"research: {error}")
        if self.desk.is_portfolio:
            self._review()
        else:
            self.execute_step()

    def guard_step(self) -> None:
        with self.desk.gateway("guard") as gateway:
            briefing = self._guard(gateway)
        if briefing := briefing or self._briefing_from_replies():
            # The weekly and monthly reviews are left to the execute step, so that they delay no planned sale.
            take_shared(self.desk, briefing)
        else:
            self._review()

    def execute_step(self) -> None:
        if self.desk.mode is Mode.LIVE and not self._may_have_to_sell():
            self.desk.store.make_room()
        self.listen()  # Read Telegram again, since the research may have taken half an hour.
        self._view = None
        with self.desk.gateway("execute") as gateway:
            # Prices moved during the research, and the market may have opened, so exits are checked before any buy.
            if self.desk.clock.now() - self.desk.ledger.last_at > GUARD_LIFE and gateway.market_open():
                guard(gateway, read_control(gateway, self.result), self.result)
            if self._listen and sell_as_requested(gateway, read_control(gateway, self.result), self.result):
                final_reconcile(gateway, self.result)
            self.plan, self.packet = adopt(self.desk, self.result.problems)
            self._read_agenda()
            self._trade(gateway)
        self._review()

    def _may_have_to_sell(self) -> bool:
        book, is_open = self.desk.ledger.book, self.desk.calendar.open_session(self.desk.clock.now())
        return book.unfinished() or bool(is_open and any(map(book.managed_qty, book.holdings)))

    def _guard(self, gateway: Gateway) -> Briefing | None:
        """Does all the work that needs no model, most urgent first. Returns the briefing to research, if any."""
        desk, result = self.desk, self.result
        control = read_control(gateway, result)
        record_switch(desk.store, desk.profile.name)
        if not desk.problems:
            note_strategy(desk)
        found = guard(gateway, control, result)
        if control.sales and sell_as_requested(gateway, control, result):
            found = final_reconcile(gateway, result)
        self._read_agenda()
        if not desk.problems:
            note_setup(desk, "policy", desk.policy_sha256)
            if not desk.on_recorded_prices:
                keep_profile(desk.store, desk.profile)
        self._catch_up(found)
        self.plan, self.packet = adopt(desk, result.problems)
        if self.plan and control.switch != "PAUSED" and desk.timetable.may_enter(desk.clock.now()):
            before = desk.ledger.seq
            sell_as_planned(gateway, self.plan, result)
            found = final_reconcile(gateway, result) if desk.ledger.seq != before else found
        if not desk.on_recorded_prices and (self.agenda.find("premarket") or self.agenda.find("close")):
            tend_calendar(desk)
            gateway.universe = desk.services.universe(desk)
        self._view = found.view
        return self._leave_briefing(Briefer(desk, gateway, control, found, Replies()))

    def _briefing_from_replies(self, *, then_trade: bool = False) -> Briefing | None:
        """Runs each pending request with the lease free, and then briefs with the reply.

        With `then_trade`, a portfolio also trades under the briefing's lease, which saves two pushes.
        """
        desk, result, replies, briefing = self.desk, self.result, Replies(), None
        while request := self._request:
            self._request, replies = None, replies.to(request, desk)
            with desk.gateway("briefing") as gateway:
                control, found = read_control(gateway, result), read_account(gateway)
                self.plan, self.packet = adopt(desk, result.problems)
                self._read_agenda()
                briefing = self._leave_briefing(Briefer(desk, gateway, control, found, replies))
                if then_trade:
                    self._view = None
                    self._trade(gateway)
        return briefing

    def _read_agenda(self) -> None:
        self.agenda = self.desk.timetable.agenda(self.desk.ledger.book, self.desk.clock.now(), self.only)

    def _catch_up(self, found: AccountState) -> None:
        """Reports what was missed, and closes the days that have ended."""
        for window in sorted(self.agenda.missed, key=lambda window: window.due):
            if is_needless(self.desk, window):
                self.desk.mark_done(window)
                continue
            day = window.session.day
            cause = cause_of_miss(self.desk.ledger, self.desk.profile, window.routine, day, window.ends or window.due)
            self.desk.ledger.record(RoutineMissed(window.routine, day, cause))
        for window in self.agenda.due:
            if window.routine == "close":
                try:
                    close_day(self.desk, window.session.day, found)
                except Unavailable as error:
                    self.result.failures.append(f"close of {window.session.day}: {error}")
                    return
                self.desk.mark_done(window)

    def _leave_briefing(self, briefer: Briefer) -> Briefing | None:
        desk, briefing = self.desk, None
        if desk.problems:
            return None  # Research stays due, and is done once the file is mended.
        try:
            briefing = self._brief(briefer) or briefer.retry_strategy()
        except Unavailable as error:
            self.result.failures.append(f"briefing: {error}")
            desk.ledger.record(Noted("NO_BRIEFING", f"The evidence could not be fetched: {error}"))
        if isinstance(briefing, Request):
            self._request = briefing
            return None
        if briefing:
            record_briefing(desk, briefing)
            # Write the ledger first, since a buy is refused if the ledger lacks its sources' hashes.
            desk.ledger.write()
            desk.plan_store.save_briefing(briefing)
        # An outside agent answers by pull request, and nothing here waits for that.
        return None if desk.profile.agents.provider == "outside" else briefing

    def _brief(self, briefer: Briefer) -> Briefing | Request | None:
        desk, problems = self.desk, self.result.problems
        try:
            if self.packet:
                return briefer.again(self.packet, self.plan.intents if self.plan else ())
            if premarket := self.agenda.find("premarket"):
                return briefer.first(premarket)
            if self._may_decide_late(briefer):
                return briefer.weights()
        # Unless a holding is due for review, the research stays due until the strategy is fixed.
        except StrategyFailed as error:
            problems.extend(problem for problem in error.problems if problem not in problems)
            desk.ledger.alert("STRATEGY_FAILED", "", str(error))
            return None if self.packet else briefer.reviews_only()
        return None

    def _may_decide_late(self, briefer: Briefer) -> bool:
        """Whether a portfolio may decide after the open, as when it was paused or lacked prices in the morning."""
        desk = self.desk
        if not (desk.is_portfolio and self._is_time_to_rebalance()) or briefer.control.switch == "PAUSED":
            return False
        return not (desk.ledger.book.plan_for_review and desk.plan_store.packet_ids(desk.today()))

    def _trade(self, gateway: Gateway) -> None:
        desk = self.desk
        if self.packet and (premarket := self.agenda.find("premarket")):
            desk.mark_done(premarket)
        today = desk.today()
        if self._chat is ChatState.UNREAD:
            text = "Telegram could not be read. The desk trades on, and obeys a command sent there once it can read it."
            desk.ledger.alert("CHAT_UNREAD", "", text)
        elif self._listen:
            desk.ledger.clear("CHAT_UNREAD")
        # `open` stays due until there has been research for it to act on.
        researched, before = desk.ledger.book.settled.get("premarket") == today, desk.ledger.seq
        if self.only in (None, "open", "midday") and desk.timetable.may_enter(desk.clock.now()):
            if self.plan:
                self._follow_plan(gateway, self.plan)
            elif researched and desk.ledger.book.weights and not desk.problems and self._is_time_to_rebalance():
                follow_weights(gateway, self.result, may_buy=self._may_buy())
        if desk.ledger.seq != before:
            self._view = final_reconcile(gateway, self.result).view
        for window in self.agenda.due:
            if window.routine == "midday" or (window.routine == "open" and researched):
                desk.mark_done(window)
        if desk.mode is Mode.LIVE:
            record_prices(gateway, self._view)

    def _follow_plan(self, gateway: Gateway, plan: Plan) -> None:
        ledger, result = self.desk.ledger, self.result

        def buy_one(symbol: str) -> None:
            result.outcomes.append(buy(gateway, symbol, plan, self.packet))

        sell_as_planned(gateway, plan, result)
        for intent in pending_buys(plan.intents, plan.id, ledger.book.on(gateway.today())):
            if not self._may_buy():
                break
            on_its_own(result.failures, intent.symbol, partial(buy_one, intent.symbol))

    def _is_time_to_rebalance(self) -> bool:
        """Whether it is within the day's buying hours. Later, sales alone would leave the account in cash overnight."""
        desk, now = self.desk, self.desk.clock.now()
        session = desk.calendar.open_session(now)
        is_time = session is not None and desk.timetable.may_enter(now) and now <= session.closes - LAST_BUY
        return is_time and self.only in (None, "open", "midday")

    def _may_buy(self) -> bool:
        """Returns False, and notes a failure, if the owner's halt on Telegram has not been committed yet."""
        if self._chat is ChatState.HALT_UNSTORED:
            self.result.failures.append("Your halt on Telegram could not be committed yet, so this run bought nothing.")
        return self._chat is not ChatState.HALT_UNSTORED

    def _review(self) -> None:
        if self.agenda.due and self.agenda.due[-1].routine in REVIEWS:
            from bot.routines.reviews import review

            review(self.desk, self.only)
