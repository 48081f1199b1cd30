"""Lesson 06: the feed-forward network, layer normalization, and transformer blocks."""
