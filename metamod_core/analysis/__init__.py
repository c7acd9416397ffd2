"""What the app shows, as plain arrays."""
