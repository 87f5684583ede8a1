"""ZeroMQ under trio: sockets, links to peers, and relaying joins."""
