"""From a program to its pictures.

syntax, outline   the user's statements, as a tree of rows, which tidying labels and folds
places            the row of each operation of each stage
words             what things are called
ladders           the picture of the source; then gradient, comparing and fusion
changes           what a pass removed and added; differences pairs them up
steps             one rewrite, with its neighbours
dataflow          the operations in a row, as a graph that placing asks Graphviz to lay out
files             a picture as SVG, PNG, PDF or DOT
"""
