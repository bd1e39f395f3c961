"""The commands and their flags. `cli/app.py` lists them."""
