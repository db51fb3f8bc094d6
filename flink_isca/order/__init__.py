"""Hold a topic's events until their turn has come, and tell each key of the passing of time."""
