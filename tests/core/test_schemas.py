import json
import tomllib

import pytest
from jsonschema import Draft202012Validator

from scripts.generators.schemas import generated
from tests.support.cli import ROOT
from tests.support.paper_desk import PaperDesk


def published(name):
    schema = json.loads((ROOT / "schemas" / f"{name}.schema.json").read_text())
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


def test_the_schemas_and_the_code_tables_are_what_the_code_generates():
    files = generated()
    stale = [name for name, text in files.items() if (ROOT / name).read_text(encoding="utf-8") != text]
    assert not stale, "Run scripts/schemas."
    assert {f"schemas/{path.name}" for path in (ROOT / "schemas").iterdir()} <= files.keys()


@pytest.mark.parametrize(
    ("schema", "file"),
    [("agents", "agents.toml"), ("profile", "profiles/cautious.toml"), ("profile", "profiles/aggro.toml")],
)
def test_the_shipped_policy_fits_its_schema_and_an_unknown_key_does_not(schema, file):
    document = tomllib.loads((ROOT / "bot" / "template" / "policy" / file).read_text())
    published(schema).validate(document)
    assert not published(schema).is_valid({**document, "leverage": 2})


def test_what_a_desk_stores_fits_the_published_schemas(tmp_path):
    desk = PaperDesk(tmp_path)
    for now in ("2025-03-03T09:35", "2025-04-01T16:20"):
        desk.run(now)
    for schema, pattern in (("plan", "plans/*"), ("packet", "packets/*"), ("briefing", "briefing.json")):
        published(schema).validate(json.loads(next(desk.home.glob(pattern)).read_text()))
    ledger = published("ledger")
    for line in (line for path in desk.home.glob("ledger/*.jsonl") for line in path.read_text().splitlines()):
        ledger.validate(json.loads(line))
    assert not ledger.is_valid(json.loads(line) | {"event": {"type": "Invented"}})
