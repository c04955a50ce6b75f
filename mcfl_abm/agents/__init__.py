"""The Mesa agents: data owners, their strategies, and the platform."""
