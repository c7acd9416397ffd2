"""The one training loop, with its settings, its saved state and its evaluation."""
