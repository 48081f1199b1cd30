"""Lesson 21: LoRA, three fine-tuning losses, and the log-probability of a reply."""
