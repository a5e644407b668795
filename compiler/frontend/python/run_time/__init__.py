"""The library calls that happen when the program runs, as external calls: draws and outputs."""
