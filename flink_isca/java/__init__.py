"""Find Java, fetch jars, and run a JVM that cannot outlive its parent."""
