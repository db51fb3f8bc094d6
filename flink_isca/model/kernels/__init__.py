"""The algorithm, as compiled functions over one block of state."""
