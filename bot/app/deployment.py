"""Makes and upgrades a desk: its policy, its workflows, and the copy of Bullpen that they run.

A desk's workflows are copied from this project's `.github/`, which the wheel carries under `bot/shipped/`.
"""

import shutil
from pathlib import Path

import bot
from bot.adapters.files.policy import TEMPLATE
from bot.app.profiles import require_desk
from bot.core.errors import BadInput

PACKAGE = Path(bot.__file__).parent
PROGRAM = Path(".github/bullpen")
_NOT_SHIPPED = "checks.yml"  # This workflow runs Bullpen's own tests, which a desk does not have.
_AT_YAHOO = ('prices = "alpaca"', 'prices = "yahoo" ')
_SWITCHED_OFF = ("version = 1\n", "version = 1\nenabled = false  # It needs an account at Alpaca.\n")
# The edits, as old and new text, that turn the template's policy into one that needs no API key.
_KEYLESS = {
    "profiles/portfolio.toml": [_AT_YAHOO, ("enabled = false", "enabled = true")],
    "profiles/cautious.toml": [_SWITCHED_OFF],
    "profiles/aggro.toml": [_SWITCHED_OFF],
    "league.toml": [_AT_YAHOO],
    "watchlist.toml": [_AT_YAHOO],
}


def deployment() -> dict[Path, Path]:
    """Maps the path of each workflow and program file in a desk to the file that it is copied from."""
    home = PACKAGE / "shipped" if (PACKAGE / "shipped").is_dir() else PACKAGE.parent
    workflows = [*home.glob(".github/workflows/*.yml"), *home.glob(".github/actions/bullpen/*")]
    if not workflows:
        raise BadInput("This copy of Bullpen has no workflows. Install it from a clone, or make a desk without them.")
    files = {path.relative_to(home): path for path in workflows if path.name != _NOT_SHIPPED}
    files[PROGRAM / "requirements.txt"] = home / "requirements.txt"
    for path in PACKAGE.rglob("*"):
        if path.is_file() and not {"__pycache__", "shipped"} & set((inside := path.relative_to(PACKAGE)).parts):
            files[PROGRAM / "bot" / inside] = path
    return files


def copy_into(root: Path, files: dict[Path, Path]) -> None:
    for place, source in files.items():
        (root / place).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, root / place)


def make_desk(root: Path, *, workflows: bool, keyless: bool = False) -> list[Path]:
    """Copies the template into `root`, and returns the files that it created. No file is overwritten."""
    if (root / "policy").exists():
        raise BadInput(f"{root.resolve()} is a desk already, and was left as it is. Look it over with `bullpen check`.")
    files = {path.relative_to(TEMPLATE): path for path in TEMPLATE.rglob("*") if path.is_file()}
    files |= deployment() if workflows else {}
    created = {file: files[file] for file in sorted(files) if not (root / file).exists()}
    copy_into(root, created)
    for name, changes in _KEYLESS.items() if keyless else ():
        text = (file := root / "policy" / name).read_text(encoding="utf-8")
        for old, new in changes:
            text = text.replace(old, new, 1)
        file.write_text(text, encoding="utf-8")
    return list(created)


def upgrade(root: Path) -> list[Path]:
    """Replaces the program and the shipped workflows. Nothing outside `.github/` is touched."""
    require_desk(root)
    if (root / "bot" / "__main__.py").exists():
        raise BadInput(f"{root.resolve()} holds Bullpen's source, so it is upgraded with git. See docs/setup.md.")
    files = deployment()
    if (root / PROGRAM).exists():
        shutil.rmtree(root / PROGRAM)
    copy_into(root, files)
    return sorted(files)
