"""Reading a training set once, in its own form. Nothing here knows a model."""
