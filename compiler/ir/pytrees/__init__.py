"""Between Python's nested containers and the flat values of the IR."""
