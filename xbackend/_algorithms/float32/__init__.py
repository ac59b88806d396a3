"""The elementary functions in float32, with the same bits on every device."""
