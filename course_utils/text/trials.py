"""The public entry point of lesson 22's functions that fill in and score trials."""

from ..checks.registry import import_lesson_module

module = import_lesson_module("22", "trials")
Trial, answered_by, marked_by = module.Trial, module.answered_by, module.marked_by
