"""Read files, URLs and DataFrames into a `Table`."""
