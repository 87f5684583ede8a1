"""The team's todos."""
