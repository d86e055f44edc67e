"""Pictures, plots and pages: plain results in, files out."""
