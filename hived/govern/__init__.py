"""The first job: deciding what agents may do."""
