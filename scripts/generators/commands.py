"""docs/commands.md: the text in commands.md.in, filled in from the click commands, the settings and the providers."""

import inspect
from collections.abc import Iterator
from pathlib import Path
from string import Template

import click

from bot.adapters.llm.providers import PROVIDERS
from bot.cli.main import COMMANDS, bullpen
from bot.mcp.tools import Tools
from scripts.generators.settings import agents_table, limits_table, profile_table, table

TEXT = Path(__file__).with_name("commands.md.in")
COMMON = {"desk", "json"}  # Described once, at the top of the page.


def commands_page() -> str:
    root = click.Context(bullpen, info_name="bullpen")
    keys = dict.fromkeys(f"`{provider.key_name}`" for provider in PROVIDERS.values() if provider.key_name)
    return Template(TEXT.read_text(encoding="utf-8")).substitute(
        index="\n".join(f"| [`{name}`](#{name}) | {summary} |" for name, (_, summary) in COMMANDS.items()),
        commands="\n\n".join(_sections(bullpen, root, "###")),
        model_keys=", ".join(keys),
        profile=profile_table(),
        limits=limits_table(),
        agents=agents_table(),
        providers=_providers(),
        tools=_tools(),
    )


def _providers() -> str:
    rows = ((name, each.key_name, each.quick_model, each.deep_model) for name, each in PROVIDERS.items())
    cells = (tuple(f"`{cell}`" if cell else "" for cell in row) for row in rows)
    return table(("`provider`", "Key", "Quick model", "Deep model"), *cells)


def _tools() -> str:
    tools = {name: method for name, method in vars(Tools).items() if not name.startswith("_")}
    rows = (
        (f"`{name}({', '.join(list(inspect.signature(method).parameters)[1:])})`", method.__doc__)
        for name, method in tools.items()
    )
    return table(("Tool", "Gives"), *rows)


def _sections(group: click.Group, parent: click.Context, level: str) -> Iterator[str]:
    for name in group.list_commands(parent):
        command = group.commands.get(name) or group.get_command(parent, name)
        context = click.Context(command, parent, info_name=name)
        yield f"{level} {context.command_path.removeprefix('bullpen ')}"
        yield from (" ".join(paragraph.split()) for paragraph in command.help.split("\n\n"))
        if isinstance(command, click.Group):
            yield from _sections(command, context, f"{level}#")
        else:
            yield from _usage(command, context)


def _usage(command: click.Command, context: click.Context) -> Iterator[str]:
    options = [each for each in command.params if isinstance(each, click.Option) and each.name not in COMMON]
    arguments = [each.make_metavar(context) for each in command.params if isinstance(each, click.Argument)]
    if arguments:
        yield f"`{context.command_path} {' '.join(arguments)}`"
    if options:
        records = (option.get_help_record(context) for option in options)
        rows = (f"| `{_cell(flag)}` | {_cell(meaning)} |" for flag, meaning in records)
        yield "\n".join(["| Option | Meaning |", "|---|---|", *rows])


def _cell(text: str) -> str:
    return " ".join(text.split()).replace("|", r"\|")
