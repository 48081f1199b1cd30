"""Lesson 22: scoring, paired trials, confidence intervals and significance tests."""
