"""Plumbing that knows nothing of the log: files, processes, git, tmux, HTTP, JSON-RPC and wording."""
