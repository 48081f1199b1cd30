"""Lesson 11: exact GELU, post-norm blocks, masked language modeling and contextual embeddings."""
