"""Tests of data become the `if`, `for` and `while` of the IR.

branches, joins, sharing  both sides run, and meet in one abstract value for each slot
loops, carried            a loop runs until the types of its loop-carried variables converge
sequences, collecting     what a loop can index, and a comprehension that becomes one
shadows                   attributes and variables from outside, as slots that those can carry
"""
