"""Reading and caching experiments. This package does not depend on Streamlit or Jinja2."""
