"""Analyses of stored embeddings."""
