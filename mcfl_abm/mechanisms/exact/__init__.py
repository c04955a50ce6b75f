"""Exact payouts where value depends on the count of samples alone. They only save time."""
