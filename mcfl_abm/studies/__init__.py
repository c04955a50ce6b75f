"""Studies built on runs: advice, the audit, and the papers' experiments."""
