"""The `bullpen workflow` commands, each of which is a step of a shipped GitHub workflow."""

from collections.abc import Callable
from pathlib import Path
from traceback import format_exception
from typing import Any, get_args

import click
import msgspec

from bot.adapters.actions import add_to_summary, set_output
from bot.app.profiles import require_desk
from bot.cli import options
from bot.cli.output import EXIT_CODES, Result
from bot.core.errors import BullpenError
from bot.core.events import Routine


@click.group(cls=options.DeskGroup)
def workflow() -> None:
    """Steps of the shipped GitHub workflows."""


@workflow.command()
@click.argument("routine", type=click.Choice(get_args(Routine)), required=False)
@click.option("--profile", metavar="NAME", default="", help="Default: all of them.")
@click.option("--force", type=bool, default=False, help="With true, also the profiles that have nothing due.")
def due(root: Path, routine: Routine | None, profile: str, force: bool) -> Result:
    """List the profiles that have something to do. Needs no key and no network."""
    from bot.app.due import due_profiles

    require_desk(root)
    found = due_profiles(root, routine, profile.strip().lower(), force=force)
    apart = [job for job in found.jobs if job.profile not in found.portfolios]
    for name, jobs in (("profiles", apart), ("all", found.jobs)):
        if jobs:
            set_output(name, msgspec.json.encode(jobs).decode())
    if found.portfolios:
        set_output("portfolios", " ".join(found.portfolios))
    for name in ("league", "watchlist", "site"):
        if getattr(found, name):
            set_output(name, "true")
    waking = [f"Waking {', '.join(job.profile for job in found.jobs)}."] if found.jobs else []
    resting = [f"{name} keeps failing and is not tried now: see its issue, or use force." for name in found.resting]
    others = ["The league has work."] * found.league + ["The daily report is due."] * found.watchlist
    line = " ".join([*waking, *others, *resting]) or "Nothing is due."
    add_to_summary(line)
    data = {"profiles": found.jobs, "league": found.league, "watchlist": found.watchlist}
    data |= {"resting": found.resting, "failures": found.failures}
    return Result(data, [line], "failed" if found.failures else "ok", found.failures)


@workflow.command()
@click.argument("step", type=click.Choice(["trade", "publish"]))
@click.argument("routine", type=click.Choice(get_args(Routine)), required=False)
@click.option("--profiles", required=True, metavar="NAMES", help="With spaces between them, as `due` lists them.")
def portfolios(root: Path, step: str, routine: Routine | None, profiles: str) -> Result:
    """One step for all the portfolios on the built-in broker. One's failure stops no other."""
    from bot.app.portfolios import publish_portfolios, trade_portfolios
    from bot.cli.commands.run import published_result, woken_result

    require_desk(root)
    names = profiles.lower().split()
    if step == "trade":
        results = {name: _result(each, woken_result) for name, each in trade_portfolios(root, names, routine).items()}
    else:
        results = {name: _result(each, published_result) for name, each in publish_portfolios(root, names).items()}
    blocks = [block for name, each in results.items() for block in (f"{name}:", *each.blocks)]
    errors = [f"{name}: {error}" for name, each in results.items() for error in each.errors]
    data = {name: {"status": each.status, **each.data} for name, each in results.items()}
    failed = any(each.status in EXIT_CODES for each in results.values())
    return Result({"profiles": data}, blocks, "failed" if failed else "ok", errors)


def _result(report: Any, view: Callable[[Any], Result]) -> Result:
    if isinstance(report, BullpenError):
        return Result.of_error(report)
    return Result({}, (), "failed", format_exception(report)) if isinstance(report, Exception) else view(report)


@workflow.command()
def pull(root: Path) -> Result:
    """Check the event's pull request, and keep one comment on it up to date."""
    from bot.app.commands.comments import require_github
    from bot.app.pulls import check_event_pull

    checked = check_event_pull(root, require_github())
    data = {"commit": checked.commit, "problems": checked.problems}
    status, errors = "bad_input" if checked.problems else "ok", list(map(str, checked.problems))
    return Result(data, [] if errors else [f"No mistakes in {checked.commit[:12]}."], status, errors)


@workflow.command()
def gate(root: Path) -> Result:
    """Say whether the event's comment is a command from someone with write permission. Changes nothing."""
    from bot.app.commands.comments import event_comment, require_github
    from bot.publish.commands import command_of

    if name := (command := command_of(require_github(), event_comment())) and command.name:
        set_output("command", name)
    return Result({"command": name}, [f"/{name} is allowed." if name else "This is no command to act on."])


@workflow.command()
def obey(root: Path) -> Result:
    """Carry out the event's command, once, and reply."""
    from bot.app.commands.comments import carry_out, event_comment, require_github

    reply = carry_out(root, require_github(), event_comment())
    return Result({"reply": reply}, [reply or "There is nothing to do."])


@workflow.command()
def listen(root: Path) -> Result:
    """Carry out the commands that wait in the owner's Telegram chat, once, and reply."""
    from bot.app.commands import chat

    require_desk(root)
    found = chat.listen(root)
    line = f"Heard {', '.join(found.obeyed) or 'no command'}."
    return Result(vars(found), [line], "failed" if found.failures else "ok", [*found.warnings, *found.failures])


@workflow.command()
@click.argument("step", type=click.Choice(["evidence", "debate", "reply"]))
@click.option("--symbol", required=True, metavar="SYMBOL", help="The stock that was asked about.")
@click.option("--issue", default="", metavar="NUMBER", help="Where to reply. Default: on Telegram.")
def ask(root: Path, step: str, symbol: str, issue: str) -> Result:
    """One step of the answer to /ask."""
    from bot.app.commands import answers

    if step == "reply":
        answers.send_answer(root, symbol, issue)
    else:
        (answers.fetch_evidence if step == "evidence" else answers.debate)(root, symbol)
    return Result({"step": step}, [f"Done: {step}."])
