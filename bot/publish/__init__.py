"""The publish step: everything that the desk says in messages and on GitHub. It can change no order and no ledger."""
