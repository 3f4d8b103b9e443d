"""The directory of a saved model: writing its metadata, loading it and predicting. Imports no learner."""
