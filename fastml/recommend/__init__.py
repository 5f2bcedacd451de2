"""Recommenders: from a table of users, items and ratings to each user's top ten."""

from fastml.recommend._collaborative import CollaborativeFilter
from fastml.recommend._implicit import ImplicitALS

__all__ = ["CollaborativeFilter", "ImplicitALS"]
