"""From rows to columns, on a device."""
