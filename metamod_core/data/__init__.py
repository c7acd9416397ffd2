"""Reading images and datasets, and drawing episodes from them. No torch."""
