"""Pure functions that build Vega-Lite charts. This package does not depend on Streamlit."""
