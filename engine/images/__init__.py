"""Bytes or arrays as 8-bit RGB."""
