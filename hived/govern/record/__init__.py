"""This device's private record of its agents' calls, and of what they cost."""
