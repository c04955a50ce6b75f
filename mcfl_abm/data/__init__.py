"""Readers, encoding and partitions: from a source to arrays and each owner's rows."""
