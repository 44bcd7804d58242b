"""Scores made visible: a report on stored results, and a figure for one image."""
