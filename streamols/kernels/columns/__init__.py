"""Reading a caller's columns in place, whatever their layout."""
