"""Batched image measures: arrays in, arrays out, on the device that holds them."""
