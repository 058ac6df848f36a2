"""The sums with their names and their ledger: the value that every model holds."""
