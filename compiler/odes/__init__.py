"""`scipy.integrate.odeint` and `solve_ivp`: SciPy's own solvers, on a compiled right-hand side.

    y = odeint(lambda y, t: -rate * y, y0, t)       y = ode_solution(y0, t, rate, system=f)

calls.py reads SciPy's arguments. systems.py makes a module of the right-hand side, and has the
rules for derivatives. solvers.py and sensitivities.py are what happens at run time.
"""

from ..library import once_imported
from .calls import register

once_imported("scipy.integrate", register)
