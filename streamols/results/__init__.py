"""What a user gets back: fits, paths and their summaries."""
