"""Taking calls that a program makes of its framework directly."""
