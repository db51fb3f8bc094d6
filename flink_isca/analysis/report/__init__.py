"""One self-contained HTML page, from a job's messages or from a replay."""
