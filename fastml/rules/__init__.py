"""Rule learners for tables: conjunctive concepts, and lists of rules."""

from fastml.rules._concepts import CandidateElimination, FindS
from fastml.rules._foil import FOIL

__all__ = ["FOIL", "CandidateElimination", "FindS"]
