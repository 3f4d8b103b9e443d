"""The views of the page, one module each, and their shared Streamlit elements."""
