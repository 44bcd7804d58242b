"""Timing each stage of a job on the user's machine."""
