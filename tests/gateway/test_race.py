"""Small versions of scripts/race."""

import pytest

from tests.support.race import race, suspend


@pytest.fixture
def planned(live):
    live.run("08:00").ok()
    return live.at("09:35")


def test_three_processes_make_one_entry_though_the_holder_is_killed_as_it_fills(planned):
    planned.books.reuses_finished_ids = True
    assert race(planned, 3, "once the entry is placed") == 1


def test_a_holder_that_wakes_after_its_expiry_sends_only_the_order_that_it_had_pushed(planned):
    sent = suspend(planned, "looking up the entry's id", really_wait=False)
    assert sent == [order.client_order_id for order in planned.orders(side="buy")]
