"""Runs jobs, in this process or on workers, and caches their results. It knows no measure."""
