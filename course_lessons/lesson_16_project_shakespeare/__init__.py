"""Lesson 16: a character-level GPT. A baseline, batches, the schedule, the step and the average."""
