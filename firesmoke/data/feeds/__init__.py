"""The sources that `watch` takes frames from."""
