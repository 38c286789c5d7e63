"""The daily report on the watch list: its record of calls, what is due, and its score. It trades nothing."""
