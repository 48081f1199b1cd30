"""Training from scratch: one loop, one checkpoint format, and a module for each project."""
