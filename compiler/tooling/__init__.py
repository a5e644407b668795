"""The one door through which a tool, such as the explorer, reads the compiler.

    ir         the data types of the IR, and walks over them
    calls      from a Python call to a module and an example, and running them
    records    what each pass did, and what each binding stands for afterwards
    sweeps     the recorded steps of a derivative, replayed on the numbers of one run
    text       the expression printer, and the names that it uses
    checks     the parts of a gradient check's report
    builds     what a build can be asked: its loops, buffers, code and costs
    training   a gradient step that also measures its values and adjoints

A room is what its `__init__.py` imports. The files beside that may use all of the compiler, and a
tool uses none of them directly. The compiler itself imports nothing from here.
"""
