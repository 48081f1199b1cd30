"""Lesson 01: byte-pair encoding, and the effect of tokenization on probabilities."""
