"""Statistics, plots and reports. They read tables, never a live model."""
