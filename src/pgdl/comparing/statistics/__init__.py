"""Scores the measures of some studies against the gap, and against each other."""
