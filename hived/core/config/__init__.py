"""Each project's `.hive/config.toml`: its shape, and which of it is in force on this device."""
