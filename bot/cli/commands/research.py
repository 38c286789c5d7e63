"""The research commands: `propose`, `ask`, `briefing`, `plan` and `research`."""

import sys
from datetime import date
from pathlib import Path
from threading import Lock
from typing import Any

import click

from bot.app.desks import open_profile
from bot.app.research import (
    append_packet,
    decide_now,
    extend_briefing,
    latest_files,
    listen_to_debate,
    propose_now,
    read_checked,
    submit_plan,
    todays_briefing,
)
from bot.cli import options
from bot.cli.output import Block, Heading, Line, Result, Table, is_at_terminal, printable, show
from bot.cli.screens import study_blocks, turn_blocks
from bot.core.briefing import Briefing, Dossier
from bot.core.errors import BadInput
from bot.core.evidence import Packet, Turn, digest
from bot.core.money import plain
from bot.core.plan import Plan
from bot.core.text import dollars
from bot.reports.exits import planned_levels
from bot.reports.opinion import Opinion, Opinions
from bot.reports.rebalances import weight_blocks
from bot.risk.selling import WHILE_PAUSED
from bot.risk.targets import within_limits
from bot.routines.desk import Desk

_SPEAKING = Lock()
_AHEAD = "The market is closed, so this is for {}. A buy needs research from its own day."


@options.command
@options.target
@click.option("--symbols", type=options.symbols, metavar="A,B", help="Research these, and skip the screen.")
@click.option("--dry-run", is_flag=True, help="Research under any switch, and store nothing.")
@options.model_options
def propose(target: options.Target, symbols: list[str] | None, dry_run: bool, settings: dict[str, Any]) -> Result:
    """Research now, show the debate, and store the packet and the plan. Nothing is traded.

    A portfolio's strategy is asked for its weights instead, if this period has none yet or with --dry-run.
    """
    desk = open_profile(*target, read_only=dry_run, settings=settings)
    if desk.problems:
        raise BadInput(desk.problems)
    if desk.is_portfolio:
        return _propose_weights(desk, symbols, dry_run)
    on_screen = listen_to_debate(desk, _show_turn) and sys.stdout.isatty() and sys.stderr.isatty()
    switch, made = propose_now(desk, symbols, dry_run=dry_run)
    if switch == "PAUSED" and not dry_run:
        return _paused()
    if made is None:
        message = "Nothing to research: no holding is due, and the screen has no new idea that there is room for."
        return Result({"packet": None, "plan": None}, [message])
    packet, plan = made.packet, made.plan
    blocks = [
        *(_verdicts(packet) if on_screen else _debate(packet)),
        *_plan_blocks(desk, packet, plan),
        *(f"The gateway will refuse to buy {symbol}: {fault}." for symbol, fault in made.refusals.items()),
        *([_AHEAD.format(made.day)] if made.day > desk.today() else []),
        *(["A dry run: nothing was stored."] if dry_run else []),
    ]
    status = "failed" if packet.studies and not any(study.assessment for study in packet.studies) else "ok"
    errors = [f"No symbol could be assessed. {_first_failure(packet)}".strip()] if status == "failed" else []
    return Result({"engine": packet.engine, "packet": packet, "plan": plan, "dry_run": dry_run}, blocks, status, errors)


def _paused() -> Result:
    return Result({"violations": [WHILE_PAUSED]}, ["The desk is PAUSED. Use --dry-run to research anyway."], "blocked")


def _propose_weights(desk: Desk, symbols: list[str] | None, dry_run: bool) -> Result:
    switch, decided = decide_now(desk, symbols, dry_run=dry_run)
    if switch == "PAUSED" and not dry_run:
        return _paused()
    name, book = desk.strategy.name, desk.ledger.book
    data: dict[str, Any] = {"strategy": name, "weights": None, "cuts": [], "dry_run": dry_run}
    if not decided:
        if dry_run or desk.strategy.is_due(book.decided_on, desk.today()) or not book.decided_on:
            return Result(data, [], "failed", [f"{name} was not asked: there are no prices for the last close."])
        return Result(data, [f"{name} decided for this period on {book.decided_on}. --dry-run asks it again."])
    blocks: list[Block] = [Heading(f"The weights of {name} for {decided.day}")]
    if decided.weights is None:
        blocks.append("It asks for no change.")
    else:
        cuts = within_limits(decided.weights, desk.profile.limits, desk.sectors)[1]
        data |= {"weights": decided.weights, "cuts": cuts}
        blocks += weight_blocks(decided.weights, book, cuts)
    if dry_run:
        blocks.append("A dry run: nothing was stored.")
    elif decided.plan_sha256:
        blocks.append("They wait for your review, which the next run offers.")
    elif book.weights:
        blocks.append("They are committed, and the next run in market hours trades towards them.")
    return Result(data, blocks)


@options.command
@click.argument("symbols", nargs=-1, required=True)
@click.option("--on", type=options.day, metavar="DATE", help="As things stood before that day's open. Default: now.")
@click.option("--data", type=options.PRICES, help="yahoo, a folder of price files, or one file. Default: Alpaca.")
@click.option("--out", type=click.Path(dir_okay=False), metavar="FILE", help="Write a Markdown report here.")
@options.model_options
def ask(
    root: Path,
    symbols: tuple[str, ...],
    on: date | None,
    data: str | Path | None,
    out: str | None,
    settings: dict[str, Any],
) -> Result:
    """Hear the debate, the ruling and the levels on any stocks or funds. Nothing is planned or traded.

    It needs no desk: only prices, and a model's key if a model is to argue. At a terminal, where no provider is named
    and only one's key is set, that one is used.
    """
    from bot.app import ask as asking

    desk = None if root == Path() else root
    if is_at_terminal() and (provider := asking.provider_with_the_only_key(desk, settings)):
        settings |= {"agents.provider": provider}
        show([f"Asking {provider}, since its key is the only one set."], stderr=True)
    names = [name for each in symbols for name in each.split(",") if name.strip()]
    given: dict[str, Any] = {"data": data, "desk": desk, "settings": settings, "out": out, "listener": _show_turn}
    report = asking.ask(names[0], on, **given) if len(names) == 1 else asking.ask(names, on, **given)
    if isinstance(report, Opinions):
        blocks = [*(b for each in report.opinions for b in _ruling_blocks(each)), "", report.table()]
        failures = report.failures
    else:
        on_screen = report.usage and sys.stdout.isatty() and sys.stderr.isatty()
        blocks = [*([] if on_screen else turn_blocks(report.study.turns)), *_ruling_blocks(report)]
        failures = [report.failure] if report.failure else []
    blocks += ["", *([f"By {report.engine}."] if report.usage else []), *report.notes]
    blocks += [f"The report is in {out}."] if out else []
    return Result(report.summary, blocks, "failed" if failures else "ok", failures)


def _ruling_blocks(opinion: Opinion) -> list[Block]:
    return [Heading(opinion.title), *(Line(text, indent=2, label=f"{label}:") for label, text in opinion.reasons())]


def _show_turn(symbol: str, turn: Turn) -> None:
    """Prints one turn of the debate on stderr, as soon as the model has made it."""
    said, *claims = turn_blocks([turn])
    assert isinstance(said, Line)
    label = f"{symbol} {said.label}".strip()
    with _SPEAKING:
        if sys.stderr.isatty():
            show([Line(said.text, said.style, 0, label), *claims], stderr=True)
        else:  # Outside a terminal, print plain lines: rich's layout is slow when there are many symbols.
            lines = [f"{label} {said.text}", *(f"    · {claim.text}" for claim in turn.claims)]
            click.echo(printable("\n".join(lines)), err=True)


def _first_failure(packet: Packet) -> str:
    return next((turn.summary for study in packet.studies for turn in study.turns if turn.stance == "failed"), "")


def _verdicts(packet: Packet) -> list[Block]:
    """Each symbol's ruling alone, for when the debate's turns have already been printed live."""
    return [study_blocks(study)[0] for study in packet.studies]


def _debate(packet: Packet) -> list[Block]:
    blocks = [block for study in packet.studies for block in study_blocks(study)]
    return [*blocks, Heading("Trading and risk"), *turn_blocks(packet.turns)] if packet.turns else blocks


@options.command
@options.target
@click.option("--symbols", type=options.symbols, metavar="A,B", help="Show these, which may be any approved symbols.")
@click.option(
    "--fetch", is_flag=True, help="First add their full evidence to the briefing. This needs the desk's keys."
)
def briefing(target: options.Target, symbols: list[str] | None, fetch: bool) -> Result:
    """Show today's briefing as this clone has it. It needs no key and no network, so pull first."""
    if fetch:
        extend_briefing(open_profile(*target), symbols or [])
    desk = open_profile(*target, read_only=True, fetch=False)
    if not (todays := todays_briefing(desk, symbols or [])):
        reason = "There is no briefing for today. The guard commits one when research is due: pull, and look again."
        return Result({"state": "none", "briefing": None}, [reason])
    found, state, deadline = todays
    advice = {
        "open": f"Answer by {deadline.astimezone(desk.calendar.zone):%H:%M %Z} with `bullpen plan submit`.",
        "stale": "Its prices are too old to buy on. The next wake-up refreshes it while there is time to trade.",
        "answered": "It has been answered.",
    }[state]
    return Result({"state": state, "submit_by": deadline, "briefing": found}, [*_briefing_blocks(found), "", advice])


def _briefing_blocks(found: Briefing) -> list[Block]:
    buying = "" if found.may_buy else " Buying is switched off."
    blocks: list[Block] = [
        Heading(f"Briefing {found.packet_id} for {found.profile}"),
        f"Equity {dollars(found.equity)}, cash {dollars(found.cash)}.{buying}",
    ]
    if found.holdings:
        rows = [(h.symbol, plain(h.qty), h.average_cost, h.price, h.review_date) for h in found.holdings]
        blocks += ["", Table(("Held", ">Quantity", ">Cost", ">Price", "Review"), rows)]
    blocks += [block for dossier in found.dossiers for block in _dossier(dossier)]
    prose = {
        "Closed positions": [lesson.line() for lesson in found.lessons],
        "Method": found.method.splitlines(),
        "The owner's notes": found.notes,
        "The owner's questions": found.queries,
    }
    for title, lines in prose.items():
        blocks += [Heading(title), *(Line(line, indent=2) for line in lines)] if lines else []
    return blocks


def _dossier(dossier: Dossier) -> list[Block]:
    blocks: list[Block] = [Heading(" · ".join(filter(None, (dossier.symbol, dossier.name, dossier.sector))))]
    for source in dossier.sources:
        figures = ", ".join(f"{name}={value:.10g}" for name, value in source.figures.items())
        blocks.append(Line(f"as of {source.as_of}: {figures}", indent=2, label=source.id))
        blocks += [Line(note, indent=4) for note in source.notes]
        blocks += [Line(f"{link.day} {link.publisher}: “{link.headline}”", indent=4) for link in source.links]
    return blocks + [Line(f"No {kind} source: {why}", "dim", 2) for kind, why in dossier.missing.items()]


@click.group(cls=options.DeskGroup)
def plan() -> None:
    """Hand in a plan that was made outside the desk."""


@plan.command()
@click.argument("file", type=options.FILE)
@options.target
@options.dry_run
def submit(target: options.Target, file: Path, dry_run: bool) -> Result:
    """Answer today's briefing with FILE, shaped as AGENTS.md shows. It needs no key.

    It writes the profile's packet and plan, for you to commit and open as a pull request. When the gateway would be
    sure to refuse any of it, it says why and writes nothing.
    """
    desk = open_profile(*target, read_only=dry_run, fetch=False)
    made = submit_plan(desk, file)
    if made.violations:
        lines = ["Refused, and nothing was written:", *map(str, made.violations)]
        return Result({"violations": made.violations}, lines, "blocked")
    files = [desk.plan_store.path("packets", made.packet.id)]
    files += [desk.plan_store.path("plans", made.plan.id)] if made.plan else []
    last = "A dry run: nothing was written." if dry_run else f"Open a pull request with only {' and '.join(files)}."
    document = {"files": [] if dry_run else files, "packet": made.packet, "plan": made.plan, "dry_run": dry_run}
    return Result(document, [*_plan_blocks(desk, made.packet, made.plan), "", last])


@click.group(cls=options.DeskGroup)
def research() -> None:
    """Validate or append a research packet."""


@research.command()
@click.argument("file", type=options.FILE, required=False)
@click.option("--profile", metavar="NAME", help="With no FILE, check this profile's latest packet and plan.")
def validate(root: Path, file: Path | None, profile: str | None) -> Result:
    """Check a packet or a plan against its schema, and a packet's claims against its sources."""
    if not file and not profile:
        raise BadInput("Give a FILE, or --profile to check that profile's latest packet and plan.")
    files = [file] if file else latest_files(root, profile or "")
    read = {str(each): read_checked(each) for each in files}
    documents = [{"file": name, "kind": type(p).__name__.lower(), "sha256": digest(p)} for name, p in read.items()]
    lines = [f"{each['file']} is a valid {each['kind']}, with the hash {each['sha256']}." for each in documents]
    return Result({"documents": documents}, lines or ["There is no packet yet."])


@research.command()
@click.argument("file", type=options.FILE)
@options.profile
def append(root: Path, file: Path, profile: str) -> Result:
    """Store a packet as its day's latest. A plan that was made from an earlier one can then buy nothing."""
    packet = append_packet(open_profile(root, profile), file)
    return Result({"id": packet.id, "sha256": digest(packet)}, [f"Stored packet {packet.id}: {digest(packet)}"])


def _plan_blocks(desk: Desk, packet: Packet, plan: Plan | None) -> list[Block]:
    heading = Heading(f"Plan {packet.id}, by {packet.engine}")
    if not plan:
        return [heading, "No trade.", *packet.notes]
    sales = planned_levels(plan, desk.profile.limits, desk.ledger.book)
    rows = [
        (i.action, i.symbol, plain(i.qty), i.max_price, sales[i.symbol], i.target, i.review_date)
        if i.action == "buy"
        else (i.action, i.symbol, plain(i.qty) if i.action == "trim" else "all")
        for i in plan.intents
    ]
    columns = ("Action", "Symbol", ">Quantity", ">At most", "On a fall, sold at", ">Target", "Review")
    return [heading, Table(columns, rows), *packet.notes]
