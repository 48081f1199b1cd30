"""Lesson 07: causal masks, padding masks and cross-attention."""
