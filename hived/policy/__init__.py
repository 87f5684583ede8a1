"""The language of policies: the file, shell lines, paths, conditions and deciding."""
