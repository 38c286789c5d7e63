"""The commands, grouped by subject. `bot.cli.main` lists them."""
