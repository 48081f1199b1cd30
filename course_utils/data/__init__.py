"""Dataset downloads, table parsing and atomic file writes."""
