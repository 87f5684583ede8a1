"""The live files in each project's `.hive/`: state mirrored out, and saves read back in as events."""
