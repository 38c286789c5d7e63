"""The commands: options in, terminal views out. The work is done in `bot.app`."""
