"""`vmap`: from a program for one example to a program for a whole batch of them.

    def f(x: f64[4]):                       def f(x: f64["n", 4]):
        h = np.tanh(x @ w)          →           h = np.tanh(x @ w)
        return np.sum(h)                        return np.sum(h, axis=1)

Its meaning is a Python loop over the examples, whose results are stacked. A value that differs
between examples gets the batch as a new first axis, and each op's rule says what to do with that.
What they all share is computed once. What no rule can do stays in a loop, so the answer is always
the loop's, and never costs more than a constant times as much.

`plan` decides which values are batched and what stays in a loop, and `batcher` emits that.
"""
