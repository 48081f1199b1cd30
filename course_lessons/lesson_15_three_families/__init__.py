"""Lesson 15: the configs, parameter counts and attention masks of GPT-2, BERT and T5."""
