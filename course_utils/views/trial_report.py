"""The public entry point of lesson 22's report page."""

from ..checks.registry import import_lesson_module

module = import_lesson_module("22", "trial_report")
write_report = module.write_report
