"""Lesson 17: score a classifier honestly, make its pretraining data, and ask what it reads."""
