from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.core.control import MAX_BYTES, parse_control, with_line, with_switch


def parse(text):
    return parse_control(text.encode())


@pytest.mark.parametrize(
    "content",
    [
        b"STATUS: RISK_OFF",
        b"\xef\xbb\xbfstatus : risk off.\r\n",
        b"- **Status:** `Risk-Off`",
        b"**STATUS** : RISKOFF  # until Monday",
        b"STATUS RISK_OFF",
        b"STATUS = RISK_OFF",
        b"# STATUS: ACTIVE\n<!--\nSTATUS: ACTIVE\n-->\nSTATUS: RISK_OFF <!-- for now -->",
        "STATUS:\u00a0RISK_OFF\n<!—\nSTATUS: ACTIVE\n—>".encode(),
        "STATUS: RISK_OFF\r\n".encode("utf-16"),
    ],
)
def test_the_switch_is_read_as_people_type_it(content):
    control = parse_control(content)
    assert (control.switch, control.problems) == ("RISK_OFF", ())


@pytest.mark.parametrize(
    "content",
    [
        None,
        b"",
        b"STATUS: ACTIV",
        b"STATUS: ACTIVE?",
        b"STATUS: ~~ACTIVE~~",
        b"STATUS: not ACTIVE",
        b"STATUS: ACTIVE\nSTATUS: ACTIVE",
        b"STATUS: ACTIVE\nSTAUTS: PAUSED",
        b"STATUS: ACTIVE\nstatus paused",
        b"STAUTS: ACTIVE",
        b"<!-- STATUS: ACTIVE",
        b"STATUS: ACTIVE\n" + b"x" * MAX_BYTES,
    ],
    ids=lambda content: repr(content)[:40],
)
def test_whatever_is_unclear_means_paused_and_is_an_error(content):
    control = parse_control(content)
    assert control.switch == "PAUSED"
    assert control.unclear and "as PAUSED if it was PAUSED" in control.problems[-1].cause


def test_the_other_lines_are_read():
    control = parse(
        "STATUS: ACTIVE\nNOTE: STATUS: PAUSED\u2028STATUS: PAUSED\nquery: Why\u00a0KO?\n"
        "Reset high water: Aggro 31 Jan 2027\nRESET_HIGH_WATER: aggro 2027/03/01\nACK: Aggro cash_mismatch-41.\n"
    )
    assert (control.switch, control.queries, control.problems) == ("ACTIVE", ("Why KO?",), ())
    assert control.notes == ("STATUS: PAUSED STATUS: PAUSED",)
    assert control.high_water_reset("aggro", date(2027, 2, 1)) == date(2027, 1, 31)
    assert [control.accepts(name, "CASH_MISMATCH-41") for name in ("aggro", "cautious")] == [True, False]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("RESET_HIGH_WATER: aggro 03/04/2027", "day/month or month/day"),
        ("RESET_HIGH_WATER: aggro", "not a profile and a date"),
        ("ACK: CASH_MISMATCH-41", "not a profile and an issue"),
        ("QEURY: why?", "Did you mean `QUERY`?"),
    ],
)
def test_a_mistaken_line_is_reported_and_leaves_the_switch_alone(line, message):
    control = parse(f"STATUS: ACTIVE\n{line}\n")
    (problem,) = control.problems
    assert (control.switch, control.resets, control.acks, problem.line) == ("ACTIVE", (), (), 2)
    assert message in str(problem)


def test_setting_the_switch_changes_only_its_line():
    before = b"# Control\n\nSTATUS: ACTIVE <!-- see\nbelow -->\n\nNOTE: x\nstatus: paused\n"
    assert with_switch(before, "RISK_OFF") == b"# Control\n\nSTATUS: RISK_OFF <!-- see\nbelow -->\n\nNOTE: x\n"
    assert with_switch(None, "PAUSED") == b"STATUS: PAUSED\n"


PIECES = ["STATUS: ACTIVE", "STAUTS: x", "NOTE: x", "ACK: a", "RESET_HIGH_WATER: a 1/", "<!--", "-->", "\n", "\n", "\r"]


@given(st.lists(st.sampled_from(PIECES).map(str.encode) | st.binary(max_size=4), max_size=12).map(b"".join))
def test_any_file_can_be_halted_and_keeps_its_notes(content):
    halted = parse_control(with_switch(content, "RISK_OFF"))
    assert (halted.switch, len(halted.status_lines)) == ("RISK_OFF", 1)
    assert halted.notes == parse_control(content).notes


@pytest.mark.parametrize(
    "text", ["STATUS: ACTIVE", "STATUS: ACTIVE\r\n<!-- a -->", "STATUS: ACTIVE\n<!-- never closed\n"]
)
def test_an_added_sale_is_read_whatever_the_file_ends_with(text):
    control = parse_control(with_line(text.encode(), "SELL: Cautious brk-b 10 2027-01-31 09:15:00"))
    assert (control.switch, control.problems) == ("ACTIVE", ())
    assert [sale.id for sale in control.sales] == ["cautious BRK.B 10 2027-01-31 09:15:00"]


@pytest.mark.parametrize("line", ["XOM", "cautious XOM ALL", "cautious XOM 0 2027-01-31", "cautious XOM 5 2027-02-31"])
def test_a_sale_that_is_unclear_sells_nothing_and_says_how_to_write_it(line):
    control = parse_control(f"STATUS: ACTIVE\nSELL: {line}\n".encode())
    assert not control.sales and "SELL: cautious XOM ALL" in str(control.problems[0])
