"""Takes real days through every role and the gateway, with a real model.

Usage: trial.py LLAMA_SERVER HOME DATA DAY:SYMBOL,SYMBOL...

HOME holds the model. Its answers are kept there by request, so a rerun pays only for what changed, and
each day's packet and transcript are left there too. HOME/more-agents.toml may add settings, such as a language or
your own prompts. The exit code is 1 if an order was sent on a study that grounding objects to, or if no study reached a
ruling, which would prove nothing.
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
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import partial
from hashlib import sha256
from pathlib import Path

import requests

from bot.adapters.files.policy import research_profile
from bot.adapters.llm.endpoint import find_endpoint
from bot.app.engines import model_engine, open_models
from bot.core.briefing import Dossier
from bot.core.evidence import Packet, Source
from bot.core.grounding import ungrounded, wrong_figures
from tests.support.cli import new_desk
from tests.support.desk_rig import RecordedDesk
from tests.support.models import Call, Models
from tests.support.models_desk import recorded_calls, set_agents
from tests.support.proxy import Response

AT_ONCE = 4
SETTINGS = (
    'provider = "ollama"',
    'deep_model = "smol"',
    f"concurrency = {AT_ONCE}",
    "rounds = 1",
    "analysis_deadline_s = 3600",
    "round_deadline_s = 3600",
    "deadline_min = 240",
)
MODEL_FILE = "smol-1.7b.gguf"
START_S = 120


@contextmanager
def serving(program: str, home: Path) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} -t 1 -np {AT_ONCE} -c {4096 * AT_ONCE} --seed 1 --temp 0.3".split()
    with (
        (home / "server.log").open("w") as log,
        subprocess.Popen([program, "-m", home / MODEL_FILE, *options], stdout=log, stderr=log) as server,
    ):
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


def relay(url: str, home: Path, transcript: Path, call: Call) -> Response:
    kept = home / "answers" / f"{sha256(call.request.body).hexdigest()}.json"
    if not kept.exists():
        reply = requests.post(url + call.request.path, json=call.body, timeout=3600)
        if not reply.ok:
            return Response(reply.status_code, reply.json())
        kept.parent.mkdir(exist_ok=True)
        kept.write_bytes(reply.content)
    body = json.loads(kept.read_bytes())
    said = {"role": call.role, "symbol": call.symbol, "prompt": call.prompt, **body["choices"][0]}
    with transcript.open("a") as file:
        file.write(json.dumps(said) + "\n")
    return Response(200, body)


def trial(url: str, home: Path, data: Path, case: str) -> tuple[int, bool]:
    """The number of rulings, and whether every order rests on a grounded study."""
    day, symbols = case.split(":")
    transcript = home / f"transcript-{day}.jsonl"
    transcript.unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as folder, Models() as models:
        models.on("*", partial(relay, url, home, transcript))
        desk = RecordedDesk(Path(folder), data, date.fromisoformat(day)).at("09:35")
        owners = [file.read_text(encoding="utf-8") for file in home.glob("more-agents.toml")]
        set_agents(desk.owner, f'base_url = "{models.url}/v1"', *SETTINGS, *owners)
        proposed = desk.trade("propose", "--profile", "cautious", "--symbols", symbols, "--json").json
        packet = Packet.model_validate_json(json.dumps(proposed["packet"]))
        (home / f"packet-{day}.json").write_text(packet.model_dump_json())
        traded = desk.trade("trade", "buy", "--profile", "cautious")
        calls, bought = recorded_calls(desk.owner), {event["symbol"] for event in desk.events("Filled")}
    tokens = sum(call["tokens_in"] + call["tokens_out"] for call in calls)
    print(f"{day}: {len(calls)} calls {dict(Counter(call['outcome'] for call in calls))}, {tokens:,} tokens")
    faults = {study.symbol: wrong_figures(study) + ungrounded(study) for study in packet.studies}
    for study in packet.studies:
        print(f"{study.symbol}: {study.verdict}", *faults[study.symbol], sep="\n    ")
    for turn in packet.turns:
        print(f"{turn.speaker} ({turn.stance}): {turn.summary[:160]!r}")
    print(*packet.notes, f"The gateway: {traded.out}{traded.err}", sep="\n", flush=True)
    return sum(bool(study.assessment) for study in packet.studies), not any(faults[symbol] for symbol in bought)


def social_analyst(url: str, home: Path) -> None:
    """No data folder holds posts, so this one role is asked about made-up counts."""
    now, counts = datetime(2025, 5, 13, 12, tzinfo=UTC), {"bullish_posts": 22, "bearish_posts": 8}
    posts = Source(
        id="AAA:social", symbol="AAA", kind="social", origin="made up", as_of=now.date(), fetched_at=now, figures=counts
    )
    dossier = Dossier(symbol="AAA", name="AAA", sector=None, qty_step=Decimal(1), sources=[posts], missing={})
    with tempfile.TemporaryDirectory() as folder, Models() as models:
        models.on("*", partial(relay, url, home, Path(folder) / "transcript"))
        desk = new_desk(Path(folder) / "desk")
        set_agents(desk, f'base_url = "{models.url}/v1"', *SETTINGS)
        profile = research_profile(desk, "trial")
        caller = open_models(desk, profile, find_endpoint("ollama", profile.agents), private=True)
        print("On made-up counts:", model_engine(caller, profile, []).analyse("social_analyst", dossier, posts))


def main(program: str, home: str, data: str, *cases: str) -> int:
    with serving(program, Path(home)) as url:
        rulings, sound = zip(*(trial(url, Path(home), Path(data), case) for case in cases), strict=True)
        social_analyst(url, Path(home))
    return 0 if any(rulings) and all(sound) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
