from pathlib import Path

import click

from bot.adapters.stores.folder import FolderStore
from bot.app.profiles import require_desk
from bot.cli import options
from bot.cli.output import Result
from bot.research.reference import PINS, note_names, note_text, pin_of, read_pins, write_pins


@click.command()
@options.desk_command
def pin(root: Path) -> Result:
    """Pin each note in memory/reference/ as it is now, so that the agents may read it. Nothing is committed."""
    require_desk(root)
    store = FolderStore(root, paths=[PINS])
    before, pins = read_pins(store), {name: pin_of(note_text(store, name)) for name in note_names(store)}
    pinned, dropped = [name for name in pins if pins[name] != before.get(name)], sorted(before.keys() - pins.keys())
    lines = [*(f"Pinned {name}." for name in pinned), *(f"Dropped the pin of {name}." for name in dropped)]
    if lines:
        write_pins(store, pins)
    last = f"Commit {PINS} with the notes." if lines else "Every note matches its pin."
    return Result({"pinned": pinned, "dropped": dropped}, [*lines, last])
