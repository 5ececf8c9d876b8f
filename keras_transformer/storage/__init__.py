"""Our folders, the hub, and each family of published models."""
