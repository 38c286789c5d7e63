"""Options that several commands share, and the parsing of their values."""

from collections.abc import Callable, Sequence
from datetime import date
from decimal import Decimal, InvalidOperation
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, get_args

import click

if TYPE_CHECKING:
    from bot.cli.output import Result

Action = Callable[..., "Result"]
LARGEST_AMOUNT = 10**12
MOST_PICKERS = 1000
COMMON = [
    click.Option(["--desk"], metavar="DIR", help="The folder with policy/ and memory/. Default: this one."),
    click.Option(["--json"], is_flag=True, help="Print one JSON document."),
]


class DeskCommand(click.Command):
    """Takes `--desk` and `--json`, and gives its function the desk's folder as `root`."""

    def __init__(self, *arguments: Any, **more: Any) -> None:
        super().__init__(*arguments, **more)
        self.params += COMMON

    def invoke(self, ctx: click.Context) -> Any:
        del ctx.params["json"]
        above = ctx.parent.params.get("root") if ctx.parent else None
        ctx.params["root"] = Path(ctx.params.pop("desk") or above or ctx.find_root().params["desk"] or ".")
        return super().invoke(ctx)


class DeskGroup(click.Group):
    command_class = DeskCommand


class DeskCommandGroup(DeskCommand, DeskGroup):
    """A command group that also runs by itself when no subcommand is given, as `bullpen league` does."""


def command(action: Action) -> click.Command:
    return click.command(cls=DeskCommand)(action)


class Target(NamedTuple):
    """The first arguments of `open_profile`."""

    root: Path
    profile: str
    data: Path | None
    now: str | None


def symbols(text: str) -> list[str]:
    from bot.core.market import canonical_symbol  # Imported here, to keep `bullpen --help` fast.

    if names := list(dict.fromkeys(canonical_symbol(part) for part in text.split(",") if part.strip())):
        return names
    raise ValueError("give at least one symbol, as in AAPL,MSFT")


def amount(text: str) -> Decimal:
    try:
        value = Decimal(text)
    except InvalidOperation:
        raise ValueError(f"{text!r} is not a number; write digits and a decimal point only") from None
    if not value.is_finite() or not Decimal("1e-9") <= value <= LARGEST_AMOUNT:
        raise ValueError(f"{text} is not above 0 and at most {LARGEST_AMOUNT:,}")
    return value


def day(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise ValueError(f"{text!r} is not a date such as 2025-03-31") from None


def setting(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (equals and key.strip()):
        raise ValueError(f"{text!r} is not KEY=VALUE, as in limits.trailing_stop_pct=12")
    return key.strip(), value.strip()


class _Prices(click.Path):
    """A folder or a file, or the word `yahoo`. A folder of that name is `./yahoo`."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return "yahoo" if str(value).lower() == "yahoo" else super().convert(value, param, ctx)


DATA = click.Path(exists=True, path_type=Path)
PRICES = _Prices(exists=True, path_type=Path)
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
NEW_FOLDER = click.Path(file_okay=False, path_type=Path)

profile = click.option("--profile", required=True, metavar="NAME", help="A file's name in policy/profiles/.")
overrides = click.option(
    "--set", "settings", type=setting, multiple=True, metavar="KEY=VALUE", help="Such as limits.trailing_stop_pct=12."
)
dry_run = click.option("--dry-run", is_flag=True, help="Say what would happen. Send and store nothing.")


def shadows(default: int) -> Callable[[Action], Action]:
    text = "Give the verdict: on the agents among this many random pickers, or on a portfolio's timing."
    count = click.IntRange(0, MOST_PICKERS)
    return click.option("--shadows", type=count, default=default, metavar="N", show_default=True, help=text)


def target(action: Action) -> Action:
    """Adds the options that open one profile, on live or recorded prices, and passes them as one Target."""

    @profile
    @click.option("--data", type=DATA, help="Use the prices in this folder or file, and the local broker. Needs --now.")
    @click.option("--now", metavar="TIME", help="Such as 2025-03-03T12:30, market time. A date alone is 09:35.")
    @wraps(action)
    def with_target(**arguments: Any) -> "Result":
        return action(target=Target(*map(arguments.pop, Target._fields)), **arguments)

    return with_target


def model_options(action: Action) -> Action:
    """Adds --provider, --base-url, --model and --rounds, and passes those that were given in `settings`."""
    from bot.core.policy import ProviderName

    providers = click.Choice(
        [name for name in get_args(ProviderName) if name not in ("outside", "none")], case_sensitive=False
    )

    @click.option("--provider", type=providers, metavar="NAME", help=f"One of {', '.join(providers.choices)}.")
    @click.option("--base-url", metavar="URL", help="Another server. It gets MODEL_API_KEY, and no provider's key.")
    @click.option("--model", metavar="NAME", help="One model for every role.")
    @click.option("--rounds", type=click.IntRange(1, 5), metavar="N", help="The most rounds in each debate.")
    @wraps(action)
    def with_settings(model: str | None, settings: Sequence[tuple[str, str]] = (), **arguments: Any) -> "Result":
        given = {name: arguments.pop(name) for name in ("provider", "base_url", "rounds")}
        given |= {"quick_model": model, "deep_model": model}
        chosen = {f"agents.{name}": value for name, value in given.items() if value is not None}
        return action(settings=dict(settings) | chosen, **arguments)

    return with_settings
