"""The public entry point of lesson 22's trial sheets."""

from ..checks.registry import import_lesson_module

module = import_lesson_module("22", "trial_sheets")
read_trials, write_trials = module.read_trials, module.write_trials
write_template = module.write_template
