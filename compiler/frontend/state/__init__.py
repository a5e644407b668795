"""What one capture knows.

state, slots             its mutable places, and a journal that lets it run both sides of a test
guards                   the conditions under which it still holds
outer, holders           what it has met and changed outside itself
source, cells            a function's syntax tree
libraries, purity        which code is interpreted, and which may simply run
limits, stack, failures  how far it may go, and how it fails
"""
