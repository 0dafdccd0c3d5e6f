"""Results as text, as CSV and as self-contained HTML."""
