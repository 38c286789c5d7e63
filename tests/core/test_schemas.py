import json
import tomllib

import pytest
from jsonschema import Draft202012Validator

from scripts.generate_schemas import generated
from tests.support.cli import ROOT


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
