"""Confining a local server with `srt`: what it is granted, and starting it so."""
