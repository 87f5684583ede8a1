"""`hive ui`: a live client of the daemon that holds no rules."""
