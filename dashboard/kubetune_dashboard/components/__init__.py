"""Pure functions that render parts of a page. This package does not depend on Streamlit."""
