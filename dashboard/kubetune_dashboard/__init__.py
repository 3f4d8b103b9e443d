"""The Streamlit dashboard and the HTML report."""

INSTALL_COMMAND = "pip install 'kubetune[dashboard]'"
