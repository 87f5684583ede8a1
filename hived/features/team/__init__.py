"""Who is in the workspace, and how their devices reach each other."""
