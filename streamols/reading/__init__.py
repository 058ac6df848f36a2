"""From bytes to typed columns: formats, spellings of numbers and dates, and bad rows."""
