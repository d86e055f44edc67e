"""Images and labels: reading, checking and augmenting them."""
