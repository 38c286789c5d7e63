"""Corporate actions, in a sentence or two for the journal."""

from bot.core import events as e
from bot.core.money import plain
from bot.core.text import dollars

_NAMES = {
    "split": "a split",
    "rename": "a new ticker",
    "merger": "a merger",
    "spin_off": "a spin-off",
    "worthless": "a removal as worthless",
    "delisting": "no more prices",
    "transfer": "a transfer of shares",
    "unknown": "an action of unknown kind",
}


def reorganization(event: e.Reorganized) -> str:
    gave = [f"{plain(-qty)} {symbol}" for symbol, qty in event.qty_changes.items() if qty < 0]
    got = [f"{plain(qty)} {symbol}" for symbol, qty in event.qty_changes.items() if qty > 0]
    if event.cash:
        (got if event.cash > 0 else gave).append(dollars(abs(event.cash)))
    moves = [f"{verb} {' and '.join(what)}" for verb, what in (("gave up", gave), ("received", got)) if what]
    text = f"{event.symbol} had {_NAMES[event.kind]}: the account {', and '.join(moves)}."
    # The event does not name the parent company.
    if event.kind == "spin_off" and event.qty_changes.keys() == {event.symbol}:
        text = f"The account {', and '.join(moves)} in a spin-off."
    if event.kind == "delisting":
        text += " That is its last close, which is optimistic: a real holder may have got less."
    if event.paid_in:
        text += f" The change in value, {dollars(event.paid_in, signed=True)}, is not counted as profit or loss."
    if event.kind == "rename" and got:
        text += " To buy it again, put the new ticker in policy/instruments.csv."
    return text


def missed_action(event: e.SplitMissed) -> str:
    what = f"split {plain(event.ratio)} for 1" if event.kind == "split" else f"had {_NAMES[event.kind]}"
    text = f"{event.symbol} {what} on {event.ex_date}, and the paper account did not apply it."
    if event.paid_in:
        text += f" The change in value, {dollars(event.paid_in, signed=True)}, is not a real gain or loss."
        text += " It is left out of the returns and the breakers."
    if event.distorts:
        text += " The trade's own result is distorted by it, and is not a real gain or loss."
    elif event.is_late and event.paid_in:
        text += " The trade's result was first recorded with it. The dashboard and the score leave it out."
    return text
