"""Null distributions: scores of surrogates that keep something of each input, and are otherwise random."""
