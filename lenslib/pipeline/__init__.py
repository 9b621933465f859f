"""From inputs to a ranked table of candidates."""
