"""The agents that this device runs: who they are, how they start, and what they are doing."""
