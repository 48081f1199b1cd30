"""Lesson 00: the tensor operations that the rest of the course uses."""
