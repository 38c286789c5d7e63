"""Sets grounding's verdict on each sentence of a trial against its label. Usage: score.py HOME...

The labels in labels.csv were made by a language model that read each sentence beside its evidence. `true`,
`false number` and `false otherwise` are for sentences that state something which the evidence settles, and `opinion` is
for the rest. `misleads` is `yes` where a reader of the sentence as it is shown would still take a false number for
true. A sentence with no label is printed as a row for that file.
"""

import csv
import json
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from bot.core.evidence import Packet, Study
from bot.core.grounding import INVALIDATION, unsupported
from bot.core.labels import Evidence

LABELS = Path(__file__).with_name("labels.csv")
FIELDS = ("summary", "thesis", "counterargument", "invalidation")


def sentences(home: Path) -> Iterator[tuple[str, Study, str, str]]:
    """Each day, study, place and text, first attempts included. Each is judged as if it could refuse a buy."""
    for file in sorted(home.glob("packet-*.json")):
        day, packet = file.stem.removeprefix("packet-"), Packet.model_validate_json(file.read_bytes())
        for call in map(json.loads, (home / f"transcript-{day}.jsonl").read_text().splitlines()):
            if call["finish_reason"] == "stop" and (study := packet.study(call["symbol"])):
                answer = json.loads(call["message"]["content"])
                yield from ((day, study, "a claim", claim["text"]) for claim in answer.get("claims", ()))
                yield from ((day, study, f"the {n}", answer[n]) for n in FIELDS if n in answer)


def main(*homes: str) -> None:
    with LABELS.open(encoding="utf-8", newline="") as file:
        rows = {(row["day"], row["symbol"], row["shown"]): row for row in csv.DictReader(file)}
    refused = {}
    for day, study, place, text in (each for home in homes for each in sentences(Path(home))):
        shown = Evidence(study.sources).labelled(" ".join(text.split()), is_condition=place == INVALIDATION)
        refused[day, study.symbol, shown] = bool(unsupported(study, [(place, text)]))
    tally: Counter[tuple[str, str]] = Counter()
    for key, is_refused in refused.items():
        if row := rows.get(key):
            tally.update({(row["label"], "all"): 1, (row["label"], "refused"): is_refused})
            tally[row["label"], "misleads"] += row["misleads"] == "yes"
        else:
            csv.writer(sys.stdout).writerow(["", "", *key])
    for label in sorted({label for label, _ in tally}):
        counts = (f"{tally[label, what]} {what}" for what in ("refused", "misleads"))
        print(f"{label}: of {tally[label, 'all']}, {' and '.join(counts)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
