"""The public entry point of lesson 22's comparison of two conditions."""

from ..checks.registry import import_lesson_module

module = import_lesson_module("22", "trial_stats")
compare = module.compare
