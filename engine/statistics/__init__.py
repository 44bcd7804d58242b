"""Comparing sets of scores."""
