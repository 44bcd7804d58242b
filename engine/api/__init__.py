"""The functions that take images."""
