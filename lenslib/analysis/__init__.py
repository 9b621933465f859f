"""Metrics with intervals, line fits and cuts."""
