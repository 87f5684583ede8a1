"""Taking a session's work to its base branch, or to review."""
