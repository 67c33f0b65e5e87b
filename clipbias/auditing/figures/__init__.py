"""One file for each figure: its typed row, and the function that gives its rows from a table of scores."""
