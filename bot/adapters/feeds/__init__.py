"""Sources of prices and of research evidence, live or recorded."""
