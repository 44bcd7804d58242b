"""Making sets of stimuli: matching, equalising and drawing them."""
