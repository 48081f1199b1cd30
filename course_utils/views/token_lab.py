"""The public entry point of lesson 09's lab, which also works on a learner's own models."""

from ..checks.registry import import_lesson_module

follow_a_token = import_lesson_module("09", "lab").follow_a_token
