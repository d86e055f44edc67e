"""From detections to events that a fire service can act on. Nothing here imports torch."""
