"""Lists whose length changes under a test or a loop on data.

    states = [x]                                 last, rows = x, np.zeros((n, 3))
    for _ in range(n):                    →      for i in range(n):
        states.append(f(states[-1]))                 last = rows[i] = f(last)

rows, contents     the items of such a list: in arrays, or on a tape while their number is open
forms              its abstract value where paths meet, which is where new items are stored
plans, doubling    the room that a loop reserves for it
boxes              its arrays, where their capacity may change
freezing           a stored item is a copy, so nothing may change it
imports, exports   a list that comes in as arrays, and one that goes back to Python
histories          a log from outside that is read whole
lists, methods     what the user's code holds, and what it can do with that
"""
