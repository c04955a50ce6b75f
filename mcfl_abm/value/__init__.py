"""What data is worth: by the count of samples, or by the rows themselves. NumPy and SciPy only."""
