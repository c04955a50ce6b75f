"""The Mesa models: who acts when, and when play stops."""
