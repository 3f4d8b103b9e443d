"""The CustomResourceDefinition, generated from the pydantic models. `make crd` writes it into the chart."""
