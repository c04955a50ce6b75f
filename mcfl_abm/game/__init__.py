"""Values, mechanisms and best responses. NumPy and SciPy only: no Mesa, torch or files."""
