"""Neural networks. Only ``options`` and ``weights`` can be imported without torch."""
