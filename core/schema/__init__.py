"""Parsing and validation of user-written input: YAML files, pydantic models and name matching."""
