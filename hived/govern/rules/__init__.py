"""Which tools may be called."""
