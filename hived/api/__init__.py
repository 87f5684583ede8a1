"""What front ends and the daemon agree on: each command's name, arguments and result, and the errors."""
