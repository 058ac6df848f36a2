"""CSV and JSON Lines, with the ways in which people spell numbers, dates and labels."""
