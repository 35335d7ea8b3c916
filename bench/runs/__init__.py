"""Each module is one benchmark. Its `PARTS` take the parsed options, and print a table each."""
