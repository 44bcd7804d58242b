"""The colours of figures and pages."""

PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#f0e442")
"""Okabe and Ito's colours, which colour-blind readers can tell apart."""
INK, FAINT, RULE = "#1b2230", "#667085", "#d5d9e0"  # for text, remarks and guide lines
GROUND = "#f0f3f8"  # where there is nothing to show
