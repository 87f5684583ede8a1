"""One folder a subject. Each has a `feature.py`, whose `build` hands the daemon all that it offers."""
