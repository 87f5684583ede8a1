"""Undoing what hive set up: in one project, or on the whole device."""
