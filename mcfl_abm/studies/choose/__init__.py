"""`choose`: who gets what under each rule, how each can be cheated, and which to take."""
