"""From a plain NumPy function to a module: Python is interpreted, and array operations staged.

Each folder imports only from those above it. To read, start at the bottom, with `entry/capture`.

state/    what one capture knows
arrays/   mutable arrays over immutable values
control/  branches and loops on data
python/   the interpreter
effects/  what a call changes outside itself, and derivatives by what lives there
entry/    the ways in
"""
