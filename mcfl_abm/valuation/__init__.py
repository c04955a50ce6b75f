"""Valuation without a game: what rows are worth, and who gets what of that."""
