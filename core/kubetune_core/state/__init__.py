"""The stored state of an experiment: its record, and the types of the record's fields."""
