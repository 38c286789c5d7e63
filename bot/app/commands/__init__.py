"""The owner's slash commands. `table` lists them, `comments` reads them on GitHub and `chat` on Telegram."""
