"""Figures and experiment code that several lessons use."""
