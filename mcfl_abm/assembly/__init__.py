"""The only place where a scenario becomes objects: owners, values, games and strategies."""
