"""Where rows come from, and how far each place has been read."""
