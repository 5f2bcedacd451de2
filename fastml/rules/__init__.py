"""Rule learners for tables: conjunctive concepts, and lists of rules."""

from fastml.rules._elimination import CandidateElimination
from fastml.rules._find_s import FindS
from fastml.rules._foil import FOIL

__all__ = ["FOIL", "CandidateElimination", "FindS"]
