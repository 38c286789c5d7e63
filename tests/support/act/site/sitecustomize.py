"""Loaded by each `bullpen` of a rehearsal: sets the host's clock, and notes what the process was given."""

import json
import os
import sys
from datetime import UTC, datetime, timedelta
from importlib.util import find_spec
from pathlib import Path

if sys.orig_argv[1:4] == ["-P", "-m", "bot"]:
    from bot.adapters.clocks import SystemClock

    SystemClock.now = lambda _: datetime.now(UTC) + timedelta(seconds=float(os.environ["REHEARSAL_OFFSET_S"]))
    seen = {"arguments": sys.orig_argv[4:], "env": dict(os.environ), "git": Path(".git/config").read_text()}
    seen |= {"pid": os.getpid(), "has_yfinance": bool(find_spec("yfinance"))}
    with Path(os.environ["REHEARSAL_PROCESSES"]).open("a") as log:
        log.write(json.dumps(seen) + "\n")
