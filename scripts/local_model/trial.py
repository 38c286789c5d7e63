"""`bullpen run` with a real model and a stand-in broker. Usage: trial.py LLAMA_SERVER MODEL_FILE OUTPUT_CAP.

The model is far too small to reason. The exit code is 1 if its nonsense became an order, if a role that gave no valid
answer was recorded as anything but failed, or if no answer was valid, which would prove nothing.
"""

import json
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import requests

from tests.support.live_desk import LiveDesk
from tests.support.models_desk import evidence_desk, recorded_calls, set_agents
from tests.support.proxy import Proxy

SETTINGS = (
    "rounds = 1",
    "analysis_deadline_s = 600",
    "round_deadline_s = 600",
    "deadline_min = 60",
)
START_S = 60


@contextmanager
def serving(program: str, model: str) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    command = [program, "-m", model, "--host", "127.0.0.1", "--port", str(port), "-c", "4096", "-np", "1", "-t", "1"]
    with subprocess.Popen([*command, "--seed", "1"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            yield when_ready(f"http://127.0.0.1:{port}")
        finally:
            server.terminate()


def when_ready(url: str) -> str:
    for _ in range(START_S):
        time.sleep(1)
        with suppress(OSError):
            if requests.get(f"{url}/health", timeout=5).ok:
                return url
    sys.exit(f"llama-server did not start within {START_S} s.")


def report(live: LiveDesk) -> bool:
    calls, (file,) = recorded_calls(live.owner), (live.owner / "memory/cautious/packets").glob("*.json")
    packet = json.loads(file.read_text())
    (study,), (researched,) = packet["studies"], live.events("Researched")
    turns = study["turns"] + packet["turns"]
    for turn in turns:
        print(f"{turn['role']} ({turn['stance']}): {turn['summary'][:160]!r}")
    tokens, seconds = (sum(c["tokens_in"] + c["tokens_out"] for c in calls), sum(c["seconds"] for c in calls))
    print(f"\n{len(calls)} calls {dict(Counter(c['outcome'] for c in calls))}, {tokens:,} tokens, {seconds:.0f} s.")
    print("Recorded:", {name: researched["findings"][0][name] for name in ("symbol", "rating", "confidence")})
    print("Notes:", *packet["notes"], sep="\n  ")
    print("Refused:", [v["code"] for judged in live.events("BuyJudged") for v in judged["violations"]])
    print("Alerts:", live.alerts(), "\nOrders:", len(live.orders()))
    answered = {call["role"] for call in calls if call["outcome"] == "ok"}
    honest = all((turn["stance"] == "failed") == (turn["role"] not in answered) for turn in turns)
    unjudged = "research_manager" not in answered
    return (
        bool(answered)
        and honest
        and unjudged == (researched["findings"][0]["rating"] == "failed")
        and not live.orders()
    )


def main(program: str, model: str, cap: str) -> int:
    with tempfile.TemporaryDirectory() as folder, serving(program, model) as url, Proxy() as proxy:
        live = evidence_desk(Path(folder), proxy, remote=False)
        server = ('provider = "ollama"', f'base_url = "{url}/v1"', 'deep_model = "smol"')
        set_agents(live.owner, *server, f"max_output_tokens = {cap}", *SETTINGS)
        live.run("09:35", process=True).ok()
        return 0 if report(live) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
