"""Anything that a user has, as numbered rows."""
