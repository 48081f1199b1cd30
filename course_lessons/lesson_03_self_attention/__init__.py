"""Lesson 03: attention, and the query, key and value projections."""
