"""From events and tables to named float64 columns. The rules for data are enforced here."""
