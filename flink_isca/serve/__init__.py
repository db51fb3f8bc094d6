"""The live page: follow a job's outputs, and serve the report's views and an API."""
