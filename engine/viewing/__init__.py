"""From eye traces to viewed patches, and statistics of labels. The scoring path does not import this."""
