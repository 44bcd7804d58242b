"""The functions that take images, and score or save them."""
