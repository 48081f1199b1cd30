"""Lesson 05: sinusoidal, learned and rotary position embeddings."""
