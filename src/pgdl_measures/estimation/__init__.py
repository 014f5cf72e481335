"""What an estimate needs apart from the model: synthetic examples and reference models."""
