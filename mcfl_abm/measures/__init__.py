"""From a snapshot of play to rows of the run's tables. No Mesa model is needed."""
