"""What runs every feature: the command registry, change topics, and supervised tasks."""
