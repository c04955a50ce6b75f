"""The games as Mesa models: who acts when, and what is logged."""
