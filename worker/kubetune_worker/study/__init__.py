"""The ask-and-tell interface to a search, and its planning."""
