"""A training run, as it goes: `watch` stands in for `value_and_grad`, and keeps a record.

series, measuring    which values are followed, and the native code that measures them
record, marks        what is kept of each step, and what is wrong with it
moments              the arguments as they were, for an explorer to open on
picture, still       what the page draws, and what a saved notebook keeps
"""
