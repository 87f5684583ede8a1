"""The team: its members, the ways to reach them, and its history."""
