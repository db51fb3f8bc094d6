"""The same events under several settings, and what the difference comes to."""
