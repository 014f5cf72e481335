"""Writes a comparison as a page, tables and figures."""
