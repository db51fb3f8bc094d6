"""Sample traffic, and everything needed to watch it being summarised."""
