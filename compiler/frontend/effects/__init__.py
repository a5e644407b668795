"""What a call changes outside itself, and derivatives by what lives there.

arguments            each stand-in learns which part of which argument it is
changes, spelling    at the end of a capture, the statements that repeat its changes
kin                  what is stored after a join may be an older array, or a view of one
overlaps             what is changed must be apart from all else that is read
targets, twins       under `grad`: what `wrt` names, and the variables that stand for it
variations           the same, for the arrays that objects hold
gradients, tangents  the derivatives of an object
unseen, stores       what Python must not read, or change, while a call runs
"""
