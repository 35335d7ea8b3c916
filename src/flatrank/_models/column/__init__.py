"""The model of one column with no conditioning inputs."""
