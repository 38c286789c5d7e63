"""Installs the last commit into fresh environments, and runs `demo`, `init` and `backtest` from empty folders.

The ways are a wheel, a git URL, an sdist, and `scripts/bullpen` in a fresh clone. Name some, or all are tried.
"""

import json
import os
import subprocess
import sys
import tempfile
from datetime import date
from pathlib import Path

import click

from bot.simulation.synthetic import write_market

ROOT = Path(__file__).parents[2]
WAYS = ("wheel", "git", "sdist", "clone")
NOT_SHIPPED = {".github/workflows/checks.yml"}  # Bullpen's own tests.


def run(*command: object, cwd: Path | None = None, path: str = os.environ["PATH"]) -> str:
    """With no way to the checkout, which PYTHONPATH would give."""
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | {"PATH": path}
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=env, text=True, capture_output=True)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout


def new_venv(python: Path | str, folder: Path, *packages: object) -> Path:
    """Returns its folder of programs."""
    run(python, "-m", "venv", folder)
    run(folder / "bin/pip", "install", "--quiet", *packages)
    return folder / "bin"


def install(way: str, python: str, source: Path, home: Path) -> Path:
    """Returns the `bullpen` command."""
    if way == "clone":
        run("git", "clone", "--quiet", source, home / "clone")
        # It builds its .venv on the first python3 of the PATH.
        (home / "python3").symlink_to(run(python, "-c", "import sys; print(sys.executable)").strip())
        run(command := home / "clone/scripts/bullpen", "--help", path=f"{home}{os.pathsep}{os.defpath}")
        return command
    package: object = f"git+{source.as_uri()}"
    if way != "git":
        builder = new_venv(python, home / "builder", "build")
        run(builder / "python", "-m", "build", f"--{way}", "--outdir", home / "dist", source)
        (package,) = (home / "dist").iterdir()
    return new_venv(python, home / "venv", package) / "bullpen"


def missing(source: Path, part: str, copy: Path) -> list[str]:
    """The commit's files under `part` that `copy` lacks or has altered."""
    names = sorted(set(run("git", "ls-files", part, cwd=source).splitlines()) - NOT_SHIPPED)
    assert names, f"The commit has no {part}."
    copies = {name: copy / Path(name).relative_to(part) for name in names}
    return [n for n, file in copies.items() if not file.is_file() or file.read_bytes() != (source / n).read_bytes()]


def try_out(bullpen: Path, source: Path, prices: Path, empty: Path) -> dict[str, object]:
    def command(*arguments: object) -> dict:
        return json.loads(run(bullpen, *arguments, "--json", cwd=empty))

    empty.mkdir()
    demo = command("demo")
    command("init", "desk")
    command("check", "--desk", "desk")
    backtest = command("backtest", "--data", prices, "--profile", "cautious", "--out", "out")
    # `init` copies the installed package into the desk, so this shows that its prompts and site assets came along.
    copies = {"bot": ".github/bullpen/bot", "bot/template": "", ".github/workflows": ".github/workflows"}
    copies[".github/actions"] = ".github/actions"
    lacking = [name for part, copy in copies.items() for name in missing(source, part, empty / "desk" / copy)]
    if lacking or not (empty / demo["site"]).is_file() or not backtest["fills"]:
        sys.exit(f"{bullpen} made no dashboard or no fill, or its desk lacks these: {lacking}")
    return {"fills": backtest["fills"], "ledger": backtest["ledger_sha256"][:12]}


@click.command(help=__doc__)
@click.argument("ways", nargs=-1, type=click.Choice(WAYS))
@click.option("--python", default=sys.executable, metavar="PATH", help="The interpreter to install on.")
def main(ways: tuple[str, ...], python: str) -> None:
    results = []
    with tempfile.TemporaryDirectory() as top:
        source, prices = Path(top, "source"), Path(top, "prices")
        run("git", "clone", "--quiet", ROOT, source)
        write_market(prices, date(2024, 1, 1), date(2024, 12, 31), symbols=10, seed=3)
        for way in dict.fromkeys(ways or WAYS):
            (home := Path(top, way)).mkdir()
            results.append(try_out(install(way, python, source, home), source, prices, home / "empty"))
            click.echo(f"{way}, {run(python, '--version').strip()}: demo, init, check and backtest ran. {results[-1]}")
    if any(result != results[0] for result in results):
        sys.exit("The installs gave different backtests.")


if __name__ == "__main__":
    main(prog_name="scripts/try-installs")
