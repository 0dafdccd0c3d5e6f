"""The linear family."""
