"""Scenario files: their keys, their checks, overrides and the built-in ones."""
