"""PlanMemory.

planner    gives each array a buffer, in one walk; `buffers` has the ops that it makes
liveness   how long each array is needed
ownership  which buffers are free, and how an array passes from one block to another
tapes      when the tape is cut back
"""
