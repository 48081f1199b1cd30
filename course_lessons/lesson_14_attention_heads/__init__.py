"""Lesson 14: attention patterns, head ablation and the logit lens."""
