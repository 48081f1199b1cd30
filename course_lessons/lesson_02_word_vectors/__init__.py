"""Lesson 02: comparing, training and evaluating word vectors."""
