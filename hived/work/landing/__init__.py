"""Taking a session's work to its base branch, to review, to its lead or to a teammate."""
