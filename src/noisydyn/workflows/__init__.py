"""Jobs that span the model families."""
