"""Anomaly detection."""

from fastml.anomaly._detector import GaussianAnomalyDetector

__all__ = ["GaussianAnomalyDetector"]
