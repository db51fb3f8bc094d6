"""The pages about a job's output or a replay, which `report` writes and `serve` keeps current."""
