"""The exercises of the lessons, one module for each. Reading on gives the answers away.

A solution is shown to the learner as it is written here, so it has the name that the notebook
uses and no type annotations.
"""
