"""Bringing a device into a workspace. This runs in the caller's process: there is no daemon yet."""
