"""Lesson 20: power laws, a compute budget, and a mixture of experts."""
