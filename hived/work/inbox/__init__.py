"""The inbox of this device's owner, and of each of its agents."""
