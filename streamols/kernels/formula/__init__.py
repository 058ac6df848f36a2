"""Running a formula's program over a block of rows, or over one event. Start at `interpreter`."""
