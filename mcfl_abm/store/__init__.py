"""Run folders: their tables, their manifest, and how they are written and opened."""
