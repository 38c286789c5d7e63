"""Where a desk's files live: a folder, memory or git."""
