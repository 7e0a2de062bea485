"""What a fitted model has found: summaries, effects and the importance of inputs."""
