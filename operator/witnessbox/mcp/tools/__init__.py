"""The tools. A method's docstring and its arguments' descriptions are what the model reads."""
