"""What hive knows of other programs: their manifests, their settings and their command lines."""
