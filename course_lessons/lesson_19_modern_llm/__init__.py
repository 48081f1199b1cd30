"""Lesson 19: SwiGLU, grouped-query attention, KV cache size and quantization."""
