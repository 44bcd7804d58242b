"""Errors, options, text, threads and progress: what every other room uses."""
