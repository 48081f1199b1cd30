"""Lesson 09: inverse-CDF sampling, forward hooks, the KV cache and order sensitivity."""
