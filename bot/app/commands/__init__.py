"""The owner's commands. `table` says what each does, and `comments` and `chat` are its two doors."""
