"""Where rows come from: files, pipes and topics, and how far each has been read."""
