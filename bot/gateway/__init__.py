"""The only code that changes an order."""
