"""The model: settings, learning, summaries and bytes."""
