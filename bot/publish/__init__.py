"""The publish step: everything that the desk says on Telegram and GitHub. It can change no order and no ledger."""
