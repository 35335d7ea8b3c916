"""Models of a distribution with no conditioning inputs."""
