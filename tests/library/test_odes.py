"""`odeint` and `solve_ivp`: SciPy's values, and derivatives against those of exact solutions."""

import pickle

import numpy as np
import pytest
from oracle import assert_same, numeric_gradient
from scipy import linalg
from scipy.integrate import odeint, solve_ivp

import compiler as C
from compiler.odes.solvers import Solver

TIMES = np.array([0.1, 0.5, 0.6, 1.4])
TIGHT = {"rtol": 1e-12, "atol": 1e-12}


def predators(y, t, birth, rates):
    prey, hunters = y
    return [birth * prey - rates[0] * prey * hunters + np.sin(t), hunters * (prey - rates[1])]


def test_by_parameters_first_state_and_times():
    def loss(birth, rates, y0, t):
        return np.sum(np.sin(odeint(predators, y0, t, args=(birth, rates), **TIGHT)))

    args = np.array(1.2), np.array([0.8, 0.6]), np.array([1.0, 0.5]), TIMES
    value, gradients = C.value_and_grad(loss, (0, 1, 2, 3))(*args)
    assert_same(value, loss(*args))
    assert_same(gradients, numeric_gradient(loss, args, (0, 1, 2, 3), h=1e-4), 1e-6)


def test_by_the_first_state_of_a_system_with_no_parameters():
    gradient = C.grad(lambda y0: odeint(lambda y, t: -y, y0, TIMES)[-1, 0])(np.ones(1))
    assert_same(gradient, np.exp([TIMES[0] - TIMES[-1]]), 1e-6)


def decay(p):
    return odeint(lambda y, t: -p[0] * y, p[1], [0, p[2]])[-1, 0]


def test_forward_mode_and_second_order():
    p, exact = np.array([0.7, 2.0, 1.5]), lambda p: p[1] * np.exp(-p[0] * p[2])
    assert_same(C.jvp(decay, (p,), (p,)), C.jvp(exact, (p,), (p,)), 1e-6)
    assert_same(C.hessian(decay)(p), C.hessian(exact)(p), 1e-6)


@pytest.mark.parametrize("method, t_eval", [("RK45", None), ("Radau", [0.5, 1.0])])
def test_solve_ivp_gives_scipys_values_and_the_exact_gradient(method, t_eval):
    def solved(rate, end):
        found = solve_ivp(lambda t, y, k: -k * y, (0, end), [2, 1], method, t_eval, args=(rate,))
        return found.y[0, -1], (found.t, found["y"], found.success)

    (value, extras), gradients = C.value_and_grad(solved, (0, 1), has_aux=True)(0.7, 1.0)
    assert_same((value, extras), solved(0.7, 1.0))
    want = -2 * np.exp(-0.7), 0.0 if t_eval else -1.4 * np.exp(-0.7)
    assert_same(gradients, want, 1e-3, dtype=False)


def test_dense_output_at_times_in_any_order():
    def read(rate, t):
        sol = solve_ivp(lambda t, y: -rate * y, (2, 0), [1, 3], dense_output=True).sol
        return np.sum(sol(t) * t), (sol(t), sol(0.3))

    def exact(rate, t):
        return np.sum(4 * np.exp(rate * (2 - t)) * t)

    t = np.array([0.5, 1.5, 0.5, 2])
    got, gradients = C.value_and_grad(read, (0, 1), has_aux=True)(0.7, t)
    assert_same(got, read(0.7, t))
    assert_same(gradients, C.grad(exact, (0, 1))(0.7, t), 1e-3)


class Tank:
    def __init__(self):
        self.rate, self.calls = np.float32([0.5, 1.3]), 0

    def slope(self, t, y):
        return -self.rate * y

    def counted(self, t, y):
        self.calls += 1
        return -self.rate * y

    def level(self, slope="slope"):
        self.found = solve_ivp(getattr(self, slope), (0, 1), np.ones(2))
        return self.found.y[:, -1].sum()


def test_a_method_is_a_right_hand_side_and_passes_the_check_at_a_loose_tolerance():
    tank = Tank()
    assert_same(C.grad(Tank.level)(tank).rate, -np.exp(-tank.rate), 1e-5)
    assert_same(tank.found.y[:, -1].sum(), Tank().level())
    assert C.check_gradient(Tank.level, Tank()).ok
    with pytest.raises(C.CompilerError, match=r"self\.calls \+= 1"):
        C.grad(Tank.level)(Tank(), "counted")


def test_many_parameters_of_a_stiff_system_at_a_symbolic_size():
    def loss(a, y0):
        return np.sum(odeint(lambda y, t: a @ y, y0, TIMES) ** 2)

    def exact(a, y0):
        return sum(np.sum((linalg.expm(a * (t - TIMES[0])) @ y0) ** 2) for t in TIMES)

    module = C.passes.Gradient((0, 1))(C.capture(loss, C.f64["n", "n"], C.f64["n"]))
    assert C.parse(str(module), module.constants) == module
    native = C.build(pickle.loads(pickle.dumps(module)))
    for n in (2, 5):
        args = np.sin(np.arange(n * n)).reshape(n, n) - np.diag(np.geomspace(1, 500, n)), np.ones(n)
        assert_same(native(*args)[1], numeric_gradient(exact, args, (0, 1)), 1e-5)


def test_a_captured_array_is_read_on_every_call():
    forcing = np.array([1.0, 2.0, 0.5, 1.0])

    def final(k):
        return odeint(lambda y, t: np.interp(t, TIMES, forcing) - k * y, 0.0, TIMES)

    native = C.jit(final)
    for _ in range(2):
        assert_same(native(0.5), final(0.5), 1e-7)
        forcing *= 2


def test_a_switch_that_moves_with_a_parameter_gives_nan_by_that_one_alone():
    def final(rate, start):
        return odeint(lambda y, t: rate if t > start else 0.0, 1.0, [0, 2], hmax=0.1)[-1, 0]

    assert_same(C.grad(final, (0, 1))(3.0, 0.5), (1.5, np.nan), 1e-6, dtype=False)


@pytest.mark.filterwarnings("ignore")
def test_what_cannot_be_solved_quotes_the_line():
    with pytest.raises(C.CompilerError, match=r"(?s)could not be solved.*odeint\(lambda"):
        C.jit(lambda y0: odeint(lambda y, t: y * y, y0, [0, 2]))(1.0)
    with pytest.raises(C.CompilerError, match=r"(?s)`events=`.*solve_ivp\(lambda"):
        C.jit(lambda y0: solve_ivp(lambda t, y: -y, (0, 1), y0, events=min).y)(np.ones(1))


def test_solve_ivp_solves_once_for_its_steps_and_anew_in_each_call(monkeypatch):
    def decay(rate):
        found = solve_ivp(lambda t, y: -rate * y, (0, 3), [1.0, 2.0])
        return found.t, found.y

    compiled, solves, integrate = C.jit(decay), [], Solver.integrate
    monkeypatch.setattr(Solver, "integrate", lambda *args: solves.append(1) or integrate(*args))
    for rate in (0.5, 0.5, 4.0):
        assert_same(compiled(rate), decay(rate))
    assert len(solves) == 3
