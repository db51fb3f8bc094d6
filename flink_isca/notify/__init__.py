"""Take alerts to people."""
