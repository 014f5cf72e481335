"""Opening a model, with all that turns examples into its inputs. Nothing here reads data."""
