"""Start-up, wiring and the control socket."""
