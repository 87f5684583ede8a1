"""Reading the log back: streams, explanations, undoing, backups and verification."""
