"""Fetches the contest's data, and sets our scores beside the winning paper's."""
