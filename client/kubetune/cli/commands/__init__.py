"""One module for each command. Typer takes the names of commands and options from the functions.

Each function imports what it needs when it runs, so that --help is fast.
"""
