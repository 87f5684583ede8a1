"""One module for each harness, with all that is particular to it: flags, hooks, screen and files."""
