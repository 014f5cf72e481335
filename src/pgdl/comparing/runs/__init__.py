"""Reads runs into studies: from tasks, from saved models, or from a table."""
