"""Recommenders: from a table of users, items and ratings to each user's top ten."""

from fastml.recommend._collaborative import CollaborativeFilter
from fastml.recommend._content import ContentRegressor
from fastml.recommend._implicit import ImplicitALS
from fastml.recommend._metrics import ndcg_at_k, precision_at_k, recall_at_k
from fastml.recommend._retrieval import RetrieveAndRank
from fastml.recommend._two_tower import TwoTower

__all__ = [
    "CollaborativeFilter",
    "ContentRegressor",
    "ImplicitALS",
    "RetrieveAndRank",
    "TwoTower",
    "ndcg_at_k",
    "precision_at_k",
    "recall_at_k",
]
