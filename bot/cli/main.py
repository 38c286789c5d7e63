"""The `bullpen` command. A subcommand's module is imported only when it is called, which keeps start-up short."""

import gc
import os
import sys
from importlib import import_module
from io import TextIOWrapper
from typing import Any

import click

from bot import __version__
from bot.cli.options import COMMON
from bot.core.errors import BadInput, BullpenError

# Maps each command to its module in `bot.cli.commands`, which has a function of that name, and to its summary.
COMMANDS = {
    "demo": ("demo", "Trade a made-up market for a year. Needs no key."),
    "ask": ("research", "Hear the debate and the ruling on any stocks. Needs no desk."),
    "init": ("policy", "Make a new desk."),
    "setup": ("setup", "Take a new desk through its set-up on GitHub."),
    "check": ("policy", "List every mistake in the files that you edit."),
    "doctor": ("setup", "Check keys, account, feeds and git, with a remedy for each failure."),
    "preview": ("policy", "Show what your edits loosen and tighten."),
    "status": ("status", "Show the switch, each book and what is due next."),
    "run": ("run", "Wake up, and do whatever is due."),
    "halt": ("policy", "Stop all buying. Exits and repairs go on."),
    "propose": ("research", "Research now, and make a plan."),
    "briefing": ("research", "Show today's briefing, for an outside agent. Needs no key."),
    "plan": ("research", "Submit an outside agent's plan. Needs no key."),
    "pin": ("policy", "Pin the notes in memory/reference/."),
    "trade": ("trade", "Buy, sell or reconcile through the gateway."),
    "broker": ("trade", "Read the broker's account, positions or orders."),
    "research": ("research", "Validate or append a packet."),
    "ledger": ("status", "Show or verify a profile's ledger."),
    "score": ("score", "Tell skill from luck, and verify the published figures."),
    "league": ("league", "Score every entrant on every stock, and see who has skill."),
    "watchlist": ("watchlist", "Show or make the daily report on the symbols that you watch."),
    "site": ("score", "Build the dashboard. Needs no key."),
    "backtest": ("backtest", "Trade a strategy on past prices. Needs no desk."),
    "compare": ("compare", "Backtest several settings, and see whether the best is more than luck."),
    "drill": ("drill", "Try the gateway under seeded crashes and faults."),
    "data": ("data", "Read or fetch price files."),
    "mcp": ("servers", "Serve read-only market tools to an MCP client."),
    "worker": ("servers", "Study symbols for runs with a large universe."),
    "workflow": ("workflow", "Steps of the shipped GitHub workflows."),
}
_CONTEXT = {"help_option_names": ["-h", "--help"], "max_content_width": 100}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"bot.cli.commands.{COMMANDS[cmd_name][0]}"), cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])


@click.group(cls=Commands, params=COMMON[:], context_settings=_CONTEXT)
@click.version_option(__version__, message="%(prog)s %(version)s")
def bullpen(desk: str | None, json: bool) -> None:
    """A paper-trading desk: agents propose, and a deterministic gateway decides.

    Exit codes: 0 done, 1 failed, 2 bad input, 3 blocked by a rule.
    """


def execute(arguments: list[str]) -> int:
    as_json = "--json" in arguments
    outcome: Any
    try:
        outcome = bullpen.main(arguments, prog_name="bullpen", standalone_mode=False)
    except click.ClickException as error:
        if not as_json:
            error.show()
            return 2
        outcome = BadInput(error.format_message())
    except click.Abort:
        outcome = BullpenError("Interrupted.")
    except BullpenError as error:
        outcome = error
    except OSError as error:
        outcome = BullpenError(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    if outcome is None or isinstance(outcome, int):  # Only help or the version was shown.
        return 0
    from bot.cli.output import Result, finish

    return finish(outcome if isinstance(outcome, Result) else Result.of_error(outcome), as_json)


def main() -> None:
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    # These settings shorten start-up: no BLAS thread pool, no pydantic plugins, and rarer garbage collection.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")  # Searching for plugins reads every installed package.
    gc.set_threshold(100_000)
    # These make many objects but few cycles, so GC only slows them.
    if sys.argv[1:2] in (["backtest"], ["compare"], ["site"]):
        gc.disable()
    code = execute(sys.argv[1:])
    gc.freeze()  # This skips the garbage collection of every object that Python does at exit.
    sys.exit(code)
