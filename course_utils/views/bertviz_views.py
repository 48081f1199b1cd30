"""The public entry points of lesson 14's BertViz views, which also work on other models."""

from ..checks.registry import import_lesson_module

views = import_lesson_module("14", "bertviz.views")
head_view, model_view, neuron_view = views.head_view, views.model_view, views.neuron_view
