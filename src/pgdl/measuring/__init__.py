"""The jobs that run on models: on those of a task, and on a user's own."""
