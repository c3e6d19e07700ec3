"""The start page, from which a person does the whole forest job in a browser."""
