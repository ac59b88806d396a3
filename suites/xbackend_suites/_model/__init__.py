"""The data that the rest of the suite works on: ops' declarations, calls, cases and their inputs."""
