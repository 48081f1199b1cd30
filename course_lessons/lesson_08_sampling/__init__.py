"""Lesson 08: the LM head, next-token loss, sampling and the generation loop."""
