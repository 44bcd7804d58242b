"""Analyses of neurons' and units' responses to images."""
