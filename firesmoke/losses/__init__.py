"""Box losses, label assignment and the criterion of each family."""
