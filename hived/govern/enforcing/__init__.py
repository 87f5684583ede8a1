"""The policies in force, and the one way that a call passes them."""
