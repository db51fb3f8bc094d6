"""Cluster the customers, devices or accounts behind the events, by a profile of each."""
