"""The council: six roles, whose turns, evidence and scope the daemon checks."""
