"""The packages that a desk's strategies import: reading policy/requirements.txt, and installing it in a workflow."""

import os
import re
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from bot.adapters.extras import install_command
from bot.adapters.files.text import read_lines
from bot.core.errors import BadInput, Problem, Unavailable
from bot.core.text import shown

REQUIREMENTS = "policy/requirements.txt"
FOLDER_VARIABLE = "BULLPEN_PACKAGES"  # Only the workflows set it. Elsewhere nothing is installed for the owner.
INSTALL_LIMIT_S = 180
MAX_BYTES, MAX_LINES = 50_000, 500
_PIN = re.compile(r"([a-z0-9](?:[\w.-]*[a-z0-9])?)\s*==\s*(\d+(?:\.\d+)*(?:(?:a|b|rc|\.post|\.dev)\d+)*)", re.ASCII)
_PASSED_ON = re.compile(r"PATH|HOME|HTTPS_PROXY|SSL_CERT_FILE|UV_(CACHE_DIR|OFFLINE)", re.IGNORECASE)


def read_pins(root: Path) -> dict[str, str]:
    """Each package's version. A desk need not have the file. Raises BadInput."""
    if not (path := root / REQUIREMENTS).exists():
        return {}
    pins, problems = dict[str, str](), []
    for number, line in enumerate(read_lines(path, REQUIREMENTS, MAX_BYTES, MAX_LINES), 1):
        if not (text := line.partition("#")[0].strip()):
            continue
        if not (pin := _PIN.fullmatch(text.lower())):
            remedy = "Write name==version, as in scikit-learn==1.9.1, with no range, extra, address or option."
            problems.append(Problem(REQUIREMENTS, number, f"{shown(text)} is not a pinned package", remedy))
        elif pins.setdefault(_normal(pin[1]), pin[2]) != pin[2]:
            problems.append(Problem(REQUIREMENTS, number, f"{pin[1]} has two versions", "Keep one of the lines."))
    if problems:
        raise BadInput(problems)
    return pins


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def installed_version(name: str) -> str:
    """Empty if the package is not installed here."""
    from importlib import metadata  # It is slow to import, and most desks pin nothing.

    try:
        return metadata.version(name).partition("+")[0]
    except metadata.PackageNotFoundError:
        return ""


def missing_pins(pins: dict[str, str]) -> str:
    """Says which are not installed here in their version. Empty if all are."""

    def release(version: str) -> str:
        return re.sub(r"(\.0)+$", "", version)

    found = {name: installed_version(name) for name in pins}
    missing = [
        f"{name}=={version}" + (f" (this Python has {found[name]})" if found[name] else "")
        for name, version in pins.items()
        if release(found[name]) != release(version)
    ]
    return f"{REQUIREMENTS} lists what is not installed here: {', '.join(missing)}." if missing else ""


def how_to_install(root: Path) -> str:
    return f"Install it with: {install_command(['-r', str(root / REQUIREMENTS)])}"


def missing_packages(root: Path) -> list[str]:
    """What to tell the owner, if anything. Raises BadInput."""
    missing = missing_pins(read_pins(root))
    return [f"{missing} {how_to_install(root)}"] if missing else []


@cache
def _providers() -> dict[str, list[str]]:
    from importlib.metadata import packages_distributions

    return dict(packages_distributions())


def providers_of(module: str) -> list[str]:
    """The installed packages that hold it, as scikit-learn holds `sklearn`."""
    return sorted({_normal(name) for name in _providers().get(module, ()) if name})


def install(root: Path) -> Path | None:
    """In a workflow, the folder that holds the desk's packages, apart from Bullpen's. Raises Unavailable."""
    if not (home := os.environ.get(FOLDER_VARIABLE)):
        return None
    try:
        pins = read_pins(root)
    except BadInput as error:
        raise Unavailable(str(error)) from None
    if not pins:
        return None
    # A dependency gets the numpy that Bullpen has, and that a backtest used, unless the owner pins another.
    wanted = tuple(f"{name}=={version}" for name, version in ({"numpy": installed_version("numpy")} | pins).items())
    if failure := _install(folder := Path(home, "site-packages"), wanted):
        raise Unavailable(f"{REQUIREMENTS} could not be installed: {failure}")
    return folder


@cache
def _install(folder: Path, wanted: tuple[str, ...]) -> str:
    """Why it failed, if it did. The answer is kept, so that ten strategies do not wait out ten time limits."""
    folder.mkdir(parents=True, exist_ok=True)
    # Installing a wheel runs none of its code, as building from source would.
    command = ["uv", "pip", "install", "--quiet", "--only-binary", ":all:", "--python", sys.executable]
    env = {name: value for name, value in os.environ.items() if _PASSED_ON.fullmatch(name)}
    try:
        done = subprocess.run(
            [*command, "--target", folder, *wanted],
            cwd=folder,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=INSTALL_LIMIT_S,
        )
    except subprocess.TimeoutExpired:
        return f"it took over {INSTALL_LIMIT_S:g} s"
    except OSError as error:
        return f"uv could not be run ({error.strerror})"
    return (" ".join(done.stderr.split())[:400] or f"uv ended with code {done.returncode}") if done.returncode else ""


if __name__ == "__main__":  # For scripts/bullpen. A mistake in the file is left for the command to report.
    with suppress(BadInput):
        sys.stderr.writelines(f"{line}\n" for line in missing_packages(Path()))
