"""Whatever waits for this device's owner. Features say what waits; this lists, announces and settles it."""
