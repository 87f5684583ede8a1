"""The log on disk: its store, its writer, and the ways to read it back."""
