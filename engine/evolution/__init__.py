"""Growing codes by the paper's evolution strategy, and testing whether that worked."""
