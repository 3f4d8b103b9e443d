"""What every part shares: the spec, the records, the store and summaries of it."""
