"""Lesson 18: the smoothed loss, beam search and BLEU."""
