"""Choosing a model with a few labels. The statistics see arrays alone."""
