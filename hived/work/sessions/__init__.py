"""Sessions: a clone and a tmux session for each task, and a scope for servers and trust."""
