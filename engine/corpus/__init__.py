"""Resumable jobs. Sources are cut into parts, each part is one file, and a run writes the files that are missing."""
