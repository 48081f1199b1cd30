"""Lesson 13: benchmarking, critical paths, sliding-window attention and tiled attention."""
