"""From a scored corpus to a better one: choosing, deduplicating, summarising and comparing whole sets."""
