"""Lesson 10: transformers' GPT-2, checkpoint conversion, padding and the KV cache."""
