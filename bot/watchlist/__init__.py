"""The daily report on the watch list: its record of ratings, its schedule, and its score. It trades nothing."""
