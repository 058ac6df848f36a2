"""The saved format, and the migration from its earlier version. See docs/format.md."""
