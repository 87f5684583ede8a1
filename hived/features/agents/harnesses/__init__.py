"""tmux, and one adapter for each agent harness."""
