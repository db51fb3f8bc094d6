"""Events from files, and messages in folders."""
