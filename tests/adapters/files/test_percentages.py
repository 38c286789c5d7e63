from decimal import Decimal

import pytest

from tests.support import cli


def check(folder, old, new):
    file = cli.new_desk(folder) / "policy/profiles/aggro.toml"
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))
    return cli.bullpen("check", "--desk", folder, "--json")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("cash_floor_pct = 2", "cash_floor_pct = 0.02", "could mean 0.02% or 2%"),
        ("loss_cut_pct = 12", "loss_cut_pct = -0,12", "could mean 0.12% or 12%"),
        ("risk_at_stop_pct = 3.6", "risk_at_stop_pct = 0.036", "could mean 0.036% or 3.6%"),
        ("position_pct = 10", "position_pct = 0.1", "could mean 0.1% or 10%"),
    ],
)
def test_a_percentage_as_a_spreadsheet_saves_it_is_not_guessed(tmp_path, old, new, message):
    (problem,) = check(tmp_path, old, new).json["problems"]
    assert message in problem["cause"]


@pytest.mark.parametrize(
    ("old", "new", "table"),
    [
        ("order_pct = 20", "order_pct = 0.5%", "limits"),
        ("risk_at_stop_pct = 3.6", "risk_at_stop_pct = 0.5", "limits"),
        ("position_pct = 10", 'position_pct = "0.5%"', "agents"),
    ],
)
def test_a_small_percentage_that_is_plainly_meant_is_read(tmp_path, old, new, table):
    profile = check(tmp_path, old, new).ok().json["profiles"]["aggro"]
    assert Decimal(profile[table][new.split()[0]]) == Decimal("0.5")
