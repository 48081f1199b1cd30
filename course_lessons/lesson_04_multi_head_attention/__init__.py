"""Lesson 04: split, attend, merge, and the output matrix."""
