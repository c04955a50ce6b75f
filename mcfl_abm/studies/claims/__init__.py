"""What the audit tries: claims as checks, and the random games to try them on."""
