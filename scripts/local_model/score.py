"""Sets grounding's verdict on each sentence of a trial against its label. Usage: score.py HOME...

The labels in labels.csv were made by a language model that read each sentence beside its evidence. `true` and `false`
are for sentences that state something which the evidence settles, and `opinion` is for the rest. A sentence with no
label is printed as a row for that file.
"""

import csv
import json
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from bot.core.evidence import Packet, Study
from bot.core.grounding import unsupported

LABELS = Path(__file__).with_name("labels.csv")


def sentences(home: Path) -> Iterator[tuple[str, Study, str, str]]:
    """Each day, study, place and text that grounding reads, first attempts included."""
    for file in sorted(home.glob("packet-*.json")):
        day, packet = file.stem.removeprefix("packet-"), Packet.model_validate_json(file.read_bytes())
        for call in map(json.loads, (home / f"transcript-{day}.jsonl").read_text().splitlines()):
            if call["finish_reason"] == "stop" and (study := packet.study(call["symbol"])):
                answer = json.loads(call["message"]["content"])
                yield from ((day, study, "a claim", claim["text"]) for claim in answer.get("claims", ()))
                yield from ((day, study, f"the {n}", answer[n]) for n in ("thesis", "invalidation") if n in answer)


def main(*homes: str) -> None:
    with LABELS.open(encoding="utf-8", newline="") as file:
        labels = {(row["day"], row["symbol"], row["text"]): row["label"] for row in csv.DictReader(file)}
    refused = {
        (day, study.symbol, " ".join(text.split())): bool(unsupported(study, [(place, text)]))
        for home in homes
        for day, study, place, text in sentences(Path(home))
    }
    tally: Counter[tuple[str, bool]] = Counter()
    for key, verdict in refused.items():
        label = labels.get(key, "")
        tally[label, verdict] += 1
        if not label:
            csv.writer(sys.stdout).writerow(["", *key])
        elif verdict != label.startswith("false"):
            print(f"{'Refused' if verdict else 'Passed'} though {label}: {key[1]}: {key[2]}")
    for label in sorted({label for label, _ in tally}):
        print(f"{label or 'no label'}: {tally[label, True]} refused of {tally[label, True] + tally[label, False]}")


if __name__ == "__main__":
    main(*sys.argv[1:])
