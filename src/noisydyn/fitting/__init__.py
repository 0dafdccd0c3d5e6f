"""What every model family shares: the Fit, optimisation and order selection."""
