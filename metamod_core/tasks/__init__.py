"""Training tasks: sampled from data, augmented, and turned into new ones by generators."""
