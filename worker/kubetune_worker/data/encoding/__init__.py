"""Encode the columns of a `Table` as a float32 feature matrix and a target."""
