"""What a message says to people: labels, health, segments and alerts."""
