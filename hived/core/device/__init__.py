"""What belongs to this device and is never shared: paths, keys, secrets and settings."""
