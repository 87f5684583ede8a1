"""The packages that servers are fetched as: which one a command runs, and what its registry has."""
