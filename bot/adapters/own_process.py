"""Calls a function in a process of its own, with no secret in its environment and a time limit.

This keeps a mistake from harming a run. It is no sandbox: the process can read whatever its user can.
"""

import os
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from bot.core.errors import Unavailable

# What Python itself may need in order to start.
PASSED_ON = ("PATH", "LD_LIBRARY_PATH", "SYSTEMROOT")


def call_isolated(
    function: Callable[[bytes], bytes], argument: bytes, limit_s: float, packages: Path | None = None
) -> bytes:
    """`function` must be at the top of a module. `packages` come before this Python's. Raises Unavailable."""
    env = {name: os.environ[name] for name in PASSED_ON if name in os.environ}
    paths = [Path(__file__).parents[2], packages, *filter(os.path.isabs, sys.path)]
    env["PYTHONPATH"] = os.pathsep.join(str(path) for path in paths if path)
    command, quiet = [sys.executable, "-m", __name__, function.__module__, function.__name__], subprocess.DEVNULL
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        Path(folder, "argument").write_bytes(argument)
        with subprocess.Popen(
            command, cwd=folder, env=env, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True
        ) as child:
            try:
                code = child.wait(limit_s)
            except subprocess.TimeoutExpired:
                raise Unavailable(f"it was still running after {limit_s:g} s") from None
            finally:
                with suppress(OSError, AttributeError):  # The group holds whatever the process started.
                    os.killpg(child.pid, signal.SIGKILL)
                child.kill()
        if code or not (result := Path(folder, "result")).is_file():
            raise Unavailable(f"its process ended with code {code} and gave no answer")
        return result.read_bytes()


if __name__ == "__main__":
    here = Path.cwd()
    (here / "result").write_bytes(getattr(import_module(sys.argv[1]), sys.argv[2])((here / "argument").read_bytes()))
    os._exit(0)  # Python would wait for any thread that was left running.
