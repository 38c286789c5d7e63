"""The trades, research and probe that the owner starts by command. The gateway judges them as in a scheduled run."""

from datetime import date
from decimal import Decimal

from bot.core.briefing import Briefing
from bot.core.control import Switch
from bot.core.errors import BadInput, StrategyFailed, Unavailable
from bot.core.market import STOCKS
from bot.core.orders import ExitReason
from bot.core.plan import Buy, Plan
from bot.core.switch import written_control
from bot.gateway.context import Gateway
from bot.gateway.entries import buy
from bot.gateway.exits import Sale, sell
from bot.gateway.ownership import hand_over
from bot.gateway.probe import Probe, probe
from bot.gateway.repair import reconcile
from bot.gateway.sync import read_account
from bot.gateway.triggers import planned_sales, price_sales, sales_ahead_of_actions
from bot.research.strategies.strategy import StrategyAnswer
from bot.risk.earnings import clear_of_earnings
from bot.routines.adopt import adopt
from bot.routines.brief import Briefer, Replies, Request, day_decided, record_briefing
from bot.routines.choice import watch_data
from bot.routines.desk import Desk
from bot.routines.guard import RunResult, final_reconcile, guard, read_control, settle
from bot.routines.rebalance import note_strategy, question


def buy_now(desk: Desk, symbol: str | None, qty: Decimal | None, *, dry_run: bool) -> RunResult:
    """Makes today's planned buy of `symbol`, or every buy in today's plan if no symbol is given."""
    result = RunResult(problems=list(desk.problems))
    with desk.gateway("buy by command", dry_run=dry_run) as gateway:
        hand_over(gateway, read_control(gateway, result))
        plan, packet = adopt(desk, result.problems)
        if desk.is_portfolio and not symbol:
            raise BadInput(f"{desk.profile.name} is a portfolio, and has no plan. `bullpen run` trades its weights.")
        planned = [intent.symbol for intent in plan.intents if isinstance(intent, Buy)] if plan else []
        if not symbol and not planned and not result.problems:
            raise BadInput("There is no buy in a plan for today. Make a plan with `bullpen propose`.")
        for each in [symbol] if symbol else planned:
            result.outcomes.append(buy(gateway, each, plan, packet, qty))
        if not dry_run:
            final_reconcile(gateway, result)
    return result


def sell_now(desk: Desk, symbol: str, qty: Decimal | None, reason: ExitReason | None, *, dry_run: bool) -> RunResult:
    result = RunResult(problems=list(desk.problems))
    with desk.gateway("sale by command", dry_run=dry_run) as gateway:
        control = read_control(gateway, result)
        hand_over(gateway, control)
        plan, _ = adopt(desk, result.problems)
        due = [sale for sale in _due_sales(gateway, plan) if sale.symbol == symbol]
        if control.switch == "RISK_OFF":
            due.append(Sale(symbol, "containment", "the owner closed it while the desk was halted"))
        result.outcomes += sell(gateway, _chosen(due, symbol, qty, reason))
        if not dry_run:
            final_reconcile(gateway, result)
    return result


def _due_sales(gateway: Gateway, plan: Plan | None) -> list[Sale]:
    found, issues = reconcile(gateway)
    bare = [Sale(issue.symbol, "containment", issue.text) for issue in issues if issue.code == "UNCOVERED"]
    planned = planned_sales(gateway, plan) if plan else ()
    return [*sales_ahead_of_actions(gateway, found), *price_sales(gateway, found.view), *planned, *bare]


def _chosen(due: list[Sale], symbol: str, qty: Decimal | None, reason: ExitReason | None) -> Sale:
    for sale in due:
        if reason in (None, sale.reason) and (qty is None or sale.qty is None or qty <= sale.qty):
            return Sale(symbol, sale.reason, sale.detail, qty or sale.qty, sale.plan_id)
    return Sale(symbol, reason or "planned", "", qty, reason_holds=False)


def reconcile_now(desk: Desk, *, repair: bool, dry_run: bool) -> RunResult:
    result = RunResult()
    with desk.gateway("reconcile by command", dry_run=dry_run) as gateway:
        control = read_control(gateway, result)
        if repair and not dry_run:
            guard(gateway, control, result, exits=False)
        else:
            settle(gateway, reconcile(gateway)[1], result)
    return result


def brief_now(
    desk: Desk, symbols: list[str] | None, *, dry_run: bool, replies: Replies | None = None
) -> tuple[Switch, Briefing | None]:
    replies = replies or Replies()
    with desk.gateway("briefing by command", dry_run=dry_run) as gateway:
        control = written_control(desk.store)
        if control.problems and not dry_run:
            raise BadInput(control.problems)
        if control.switch == "PAUSED" and not dry_run:
            return control.switch, None
        held = desk.ledger.book.holdings
        if unknown := [s for s in symbols or () if s not in desk.universe.instruments and s not in held]:
            where = "the data folder" if desk.on_recorded_prices else "policy/instruments.csv"
            raise BadInput(f"{', '.join(unknown)} cannot be researched: not a symbol to trade in {where}.")
        if symbols and desk.is_portfolio:
            raise BadInput(
                f"{desk.profile.name} is a portfolio, so nothing is researched. `bullpen ask` debates a symbol."
            )
        note_strategy(desk)
        briefer = Briefer(desk, gateway, control, read_account(gateway), replies)
        briefing = briefer.weights() if desk.is_portfolio else briefer.brief(symbols)
        if not isinstance(briefing, Request):
            if briefing:
                record_briefing(desk, briefing)
                desk.plan_store.save_briefing(briefing)
            return control.switch, briefing
    return brief_now(desk, symbols, dry_run=dry_run, replies=replies.to(briefing, desk))


def rehearse_decision(desk: Desk) -> tuple[date, StrategyAnswer]:
    """Asks the strategy as the schedule would, whatever the switch. Give it a read-only desk. Raises BullpenError."""
    with desk.gateway("rehearsal", dry_run=True) as gateway:
        note_strategy(desk)
        request = question(desk, read_account(gateway), day := day_decided(desk))
    if not request:
        raise Unavailable(f"{desk.strategy.name} was not asked: there are no prices for the last close.")
    if isinstance(answer := request.run(desk), StrategyFailed):
        raise answer
    watch_data(desk, day)
    return day, answer


def record_plan(desk: Desk) -> None:
    with desk.gateway("plan by command"):
        adopt(desk, [])


def probe_now(desk: Desk) -> tuple[Probe, RunResult]:
    if desk.calendar.market is not STOCKS:
        raise BadInput("The probe trades one share, so it is for stock profiles.")
    run = RunResult()
    with desk.gateway("probe") as gateway:
        found, issues = reconcile(gateway)
        plan, _ = adopt(desk, run.problems)
        busy = {*found.view.positions, *desk.ledger.book.weights, *(order.symbol for order in found.view.orders)}
        busy |= {intent.symbol for intent in plan.intents} if plan else set()
        dated = clear_of_earnings(gateway.universe, desk.profile.limits, desk.calendar, desk.clock.now())
        if not (symbols := [symbol for symbol in dated if symbol not in busy]):
            raise BadInput(
                "The probe needs an approved symbol that is not held, planned or barred by an earnings rule."
            )
        result = probe(gateway, symbols)
        if result.violations:
            settle(gateway, issues, run)
        else:
            final_reconcile(gateway, run)
    return result, run
