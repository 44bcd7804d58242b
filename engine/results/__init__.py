"""Writing, checking and reading what is stored."""
