"""From a plain NumPy function to a module: Python is interpreted, and array operations staged.

Each folder imports only from those above it. To read, start at the bottom, with `entry/capture`.

state/    what one capture knows
arrays/   mutable arrays over immutable values
control/  branches and loops on data
python/   the interpreter
entry/    the ways in
"""
