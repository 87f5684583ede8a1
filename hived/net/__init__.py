"""ZeroMQ under trio: sockets, links to peers, and the door for newcomers."""
