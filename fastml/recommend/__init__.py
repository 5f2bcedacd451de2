"""Recommenders: from a table of users, items and ratings to each user's top ten."""

__all__: list[str] = []
