"""The kernel language: what each operator means on each compiler, and what is refused."""

import itertools
import linecache
import math
import textwrap

import numpy as np
import pytest

from pixmetrics.images.arrays import to_host
from pixmetrics.kernels import moments, team
from pixmetrics.kernels.team import KernelError, Strided, Table, Workspace, launch
from pixmetrics.pipeline.choice import choose
from tests.test_simulated_cuda import compile_for, need

_numbers = itertools.count()


def define(source, name="example"):
    """A kernel from its text, as a notebook would define it."""
    source, file = textwrap.dedent(source), f"<cell {next(_numbers)}>"
    linecache.cache[file] = len(source), None, source.splitlines(True), file
    names = {"__name__": "cell", "math": math, "np": np, **{name: getattr(team, name) for name in team.__all__}}
    exec(compile(source, file, "exec"), names)
    return names[name]


def kernel_of(body, parameters="a: Pointer, n: int, x: float"):
    return f"@kernel(rows=2)\ndef example(task: int, {parameters}) -> None:\n" + textwrap.indent(body, "    ") + "\n"


@pytest.fixture(params=["cpu", "C++ on the host", pytest.param("cuda", marks=pytest.mark.cuda)])
def run(request, monkeypatch, capfd):
    """Launch a kernel by one of the compilers, and return its arrays."""
    if request.param == "C++ on the host":
        need("g++")
        from tests.simulators import host

        monkeypatch.setattr(launch, "compiler_for", lambda args: host.compile_kernel)
    device = choose("cuda" if request.param == "cuda" else "cpu")

    def run(kernel, *args, tasks=1):
        with device.active():
            placed = [device.put(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
            kernel[tasks](*placed)
            return list(map(to_host, placed))

    yield run
    assert "runtime error" not in capfd.readouterr().err


COMMON = [
    "a + b", "a - b", "a * b", "a // b", "a % b", "a // 4", "a % 4", "a // -3", "a % -3", "-a", "+a", "a ** 2",
    "a ** 3", "a < b", "a <= b", "a > b", "a >= b", "a == b", "a != b", "-5 < a <= b", "not a", "a and b", "a or b",
    "a > 0 and b > 0", "(a > 0) | (b > 0)", "(a > 0) + (b > 0)", "a if a > b else 7", "min(a, b)", "max(a, b, 2)",
    "abs(a)", "float32(a) / 4", "float64(a) * 0.1", "int32(a)", "int64(a) << 33", "uint8(abs(a))", "math.exp(a / 16.0)",
    "exp(a / 16.0)", "log(abs(b))", "sqrt(abs(a))", "sin(a)", "cos(a)", "atan2(a, b)", "pow(abs(b), a / 16.0)",
    "2.0 ** (a / 8.0)", "floor(a / 3.0)",
]  # fmt: skip
WHOLE = ["a & b", "a | b", "a ^ b", "~a", "a << (b & 7)", "a >> (b & 7)"]
ONLY = {
    "int32": [*WHOLE, "pair_dot(pair(a, b), pair_difference(pair(b, 3), pair(a, a)))", "from_bits(bits(float32(a)))"],
    "int64": [*WHOLE, "wrapping_product(a, 2**62 + 3) >> 32"],
    "float32": ["a / b", "abs(b) ** 0.5"],
    "float64": ["a / b", "abs(b) ** 0.5"],
}
IN_PYTHON = {
    **vars(math), "math": math, "int32": int, "int64": int, "uint8": int, "float32": float, "float64": float,
    "pair": complex, "pair_difference": lambda a, b: a - b, "pair_dot": lambda a, b: a.real * b.real + a.imag * b.imag,
    "bits": float, "from_bits": float, "wrapping_product": lambda a, b: (a * b + 2**63) % 2**64 - 2**63,
}  # fmt: skip


@pytest.mark.parametrize("dtype", ONLY)
def test_operators_mean_what_they_do_in_python(run, dtype):
    """Of 37 turns, a CPU does 32 as vectors and five singly."""
    expressions, step = [*COMMON, *ONLY[dtype]], 0.75 if "float" in dtype else 1
    first, second = np.arange(-18, 19) * step, np.resize([3, -7, 1, 12, -2], 37) * step
    lines = [f"    out[{37 * k} + i] = {expression}" for k, expression in enumerate(expressions)]
    body = "\n".join(["for i in each(37, at_once=16):", "    a, b = first[i], second[i]", *lines])
    example = define(kernel_of(body, "first: Pointer, second: Pointer, out: Doubles"))
    *_, out = run(example, first.astype(dtype), second.astype(dtype), np.zeros((len(expressions), 37)))
    for expression, found in zip(expressions, out, strict=True):
        expected = [
            eval(expression, IN_PYTHON, {"a": a, "b": b}) for a, b in zip(first.tolist(), second.tolist(), strict=True)
        ]
        is_exact = not any(word in expression for word in ("(a", "(b", "/ b", "0.5")) or "int" in expression
        np.testing.assert_allclose(
            found, expected, rtol=0 if is_exact else 2e-6, atol=0 if is_exact else 1e-7, err_msg=expression
        )


def test_an_unrolled_loop_can_return(run):
    routine = "@routine\ndef first(n):\n    for k in unrolled(9):\n        if k == 5 or k > n:\n            return k\n"
    example = define(routine + kernel_of("for k in each(n):\n    a[k] = first(k)"))
    assert run(example, np.zeros(7), 7, 0)[0].tolist() == [1, 2, 3, 4, 5, 5, 5]


def test_types_and_special_values(run):
    body = """\
if lane() == 0:
    out[0], out[1], out[2] = small[0] + small[1], small[0] + 100, small[1] // (small[1] - small[1])
    out[3], out[4] = float32(x) * 0.1, x * 0.1
    nan = math.inf - x * math.inf
    out[5], out[6], out[7], out[8] = nan != nan, nan < x, min(x, nan), max(nan, x)"""
    example = define(kernel_of(body, "small: Bytes, x: float, out: Doubles"))
    *_, out = run(example, np.array([200, 100], np.uint8), 3, np.zeros(9))
    np.testing.assert_array_equal(out, [44, 300, 0, np.float32(3) * np.float32(0.1), 3 * 0.1, 1, 0, 3, np.nan])


def test_loops_branches_and_routines(run):
    source = """
    @routine
    def divisor(n):
        for k in range(2, n):
            if n % k == 0:
                return k, n // k
        return n, 1

    @kernel(rows=2)
    def example(task, step: int, out: Ints, scratch: Ints, more: Ints):
        for k in each(8):
            total, class_, new = 0, k, 0
            for j in range(4 + k, 0, -1):
                total = 2 * total + j
            for j in range(k, 3, step):
                if j == 5:
                    continue
                class_ += j
            while True:
                new += 3
                if new > k:
                    break
            if k > 4:
                sign = -1
            else:
                sign = 1
            scratch[k], more[k] = divisor(k + 9)
            out[k] = sign * (total + 100 * class_ + 10_000 * new) + 1_000_000 * (scratch[k] - more[k])
    """

    def expected(k, step):
        total = sum(j << (j - 1) for j in range(1, 5 + k)) + 100 * (k + sum(set(range(k, 3, step)) - {5}))
        least = min(j for j in range(2, k + 10) if (k + 9) % j == 0)
        return (-1 if k > 4 else 1) * (total + 30_000 * (k // 3 + 1)) + 1_000_000 * (least - (k + 9) // least)

    example = define(source)
    for step in (1, -1, -2):
        _, out, *_ = run(example, step, np.zeros(8, np.int32), Workspace(np.int32, 8), Workspace(np.int32, 8))
        assert out.tolist() == [expected(k, step) for k in range(8)]


@pytest.mark.parametrize("count", [0, 5, 16, 100])
def test_totals_vectors_and_scattered_places(run, count):
    body = """\
total, least, most = 0, 1000, -1000
for _ in range(2):
    for i in each(n, at_once=16):
        total += values[i] * i
        least = min(least, values[i])
        most = max(most, values[3 * i % n])
for i in each(n, at_once=16, overlap=True):
    out[n + 2 - i] = values[i]
total, twice = team_sum(total, 2 * total)
least, most = team_min(least), team_max(most)
if lane() == 0:
    out[0], out[1], out[2] = total + twice, least, most"""
    values = np.random.default_rng(0).integers(-99, 99, count + 1, np.int32)
    *_, out = run(
        define(kernel_of(body, "values: Ints, n: int, out: Ints")), values, count, np.zeros(count + 3, np.int32)
    )
    values = values[:count]
    assert out.tolist() == [6 * values @ np.arange(count), min([1000, *values]), max([-1000, *values]), *values[::-1]]


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32", "float64"])
def test_transposing(run, dtype):
    example = define(kernel_of("transpose_block(a + 1, 20, b, 16)", "a: Pointer, b: Pointer"))
    source = np.random.default_rng(0).integers(0, 256, (16, 20)).astype(dtype)
    np.testing.assert_array_equal(run(example, source, np.zeros((16, 16), dtype))[1], source[:, 1:17].T)


REFUSED = {
    "y = n / 2  # !": "use //",
    "y = n ** n  # !": "constant from 1 to 8",
    "y = x >> 1  # !": "only integers have bits",
    "a[x] = 1  # !": "index must be an integer",
    "a[1, 2] = 1  # !": r"array\[y \* width \+ x\]",
    "y = a[1:]  # !": r"array \+ start",
    "y = a.shape  # !": "pass its sizes",
    "y = n[0]  # !": "only an array",
    "y = [1, 2]  # !": "the code that launches it",
    "y = n in (1, 2)  # !": "the code that launches it",
    "print(n)  # !": "cannot call print",
    "y = np.tanh(x)  # !": "cannot call np.tanh: use a primitive",
    "y = int(x)  # !": r"int32\(\) or int64\(\)",
    "y = sqrt(x, x)  # !": "does not take these 2",
    "y = uint8(300)  # !": "does not fit in uint8",
    "y = 0\ny += x  # !": "start it as float64",
    "y = 0.0\nfor k in range(n):\n    y += x  # !": "keeps the type of its first value, float32",
    "if n:\n    y = 1\nz = y  # !": "may have no value",
    "return 1": "returns nothing",
    "for k in each(0, n, 2):  # !\n    pass": "takes a start, a stop",
    "for k in range(x):  # !\n    pass": "must be integers",
    "for k in range(0, n, 0):  # !\n    pass": "cannot be 0",
    "for k in each(n):\n    for j in each(n):  # !\n        pass": "only some lanes reach this each",
    "for k in each(lane()):  # !\n    pass": "same for the lanes",
    "for k in each(n):\n    barrier()  # !": "only some lanes reach this barrier",
    "if lane() < 3:\n    y = team_sum(n)  # !": "only some lanes reach this team_sum",
    "if lane() > 3:\n    return\nbarrier()  # !": "only some lanes reach",
    "for k in range(n):\n    barrier()\n    if lane() > k:\n        break  # !": "only some lanes leave",
    "for k in each(n):\n    if a[k]:\n        break  # !": "only one lane's share",
    "for k in each(n):\n    a[0] += 1  # !": "use atomic_add",
    "a[task] = lane()  # !": "many lanes would write",
    "y = 0\nfor k in each(n):\n    y += k\nif lane() == 0:\n    a[0] = y  # !": "combine them with team_sum",
    "y = shared(float64, 7000)  # !": "pass a Workspace",
    "y = shared(int32, n)  # !": "must be a constant",
    "y = shared(int32, 4)\ny[0] = x  # !": "holds int32",
    "atomic_add(a, 0, x)  # !": "scale to integers",
    "for k in each(n, at_once=8):\n    if k:  # !\n        pass": "cannot branch",
    "for k in each(n, at_once=8):\n    y = a[k] if k else 0  # !": "read arrays before choosing",
    "y = 1\nfor k in each(n, at_once=8):\n    y *= 2  # !": "only as a total",
    "y = 0\nfor k in each(n, at_once=8, overlap=True):\n    y += 1  # !": "count twice",
}


@pytest.mark.parametrize("body", REFUSED)
def test_refused_where_it_is_defined_with_the_line_and_the_cure(body):
    with pytest.raises(KernelError, match=REFUSED[body]) as caught:
        define(source := kernel_of(body))
    assert caught.value.text == source.splitlines(True)[caught.value.lineno - 1]
    assert "# !" in caught.value.text or "# !" not in body


def test_what_depends_on_an_arrays_type_or_a_later_name_is_refused_at_the_first_launch():
    halving = define(kernel_of("for k in each(n):\n    a[k] = a[k] / LATER") + "LATER = 2")
    halving[1](values := np.ones(3), 3, 0)
    assert values.tolist() == [0.5] * 3
    with pytest.raises(KernelError, match="use //"):
        halving[1](np.ones(3, np.int32), 3, 0)
    with pytest.raises(KernelError, match="NEVER is not defined"):
        define(kernel_of("y = NEVER"))[1](values, 3, 0)


def test_a_changed_routine_is_never_served_from_the_cache():
    for number in (1, 2):
        example = define(f"@routine\ndef value():\n    return {number}\n" + kernel_of("a[0] = value()"))
        example[1](out := np.zeros(1), 0, 0)
        assert out[0] == number


def test_arguments_are_checked_at_every_launch():
    example = define(kernel_of("for k in each(n):\n    out[k] = a[k]", "a: Pointer, n: int, out: Floats"))
    values, out = np.arange(8, dtype=np.float32), np.zeros(4, np.float32)
    example[1](values, 4, out)
    for args, message in [
        ((values[::2], 4, out), "a, given to example, is a view with gaps"),
        ((values.reshape(2, 4).T, 4, out), "in another order"),
        ((values.astype(">f4"), 4, out), "is of type >f4"),
        ((np.zeros(33, np.uint8)[1:].view(np.float32), 4, out), "pass a copy"),
        ((values.tolist(), 4, out), "not a list"),
        ((4, 4, out), "must be an array"),
        ((values, values, out), "must be a number"),
        ((values, 4.0, out), "must be an integer"),
        ((values, 2**31, out), "pass int64"),
        ((values, 4, np.zeros(4)), "must hold float32, not float64"),
        ((values, 4, Table(out)), "writes to out, which is read-only"),
        ((values, 4), "takes a, n, out"),
    ]:
        with pytest.raises(TypeError, match=message):
            example[1](*args)
    example[1](Strided(values[4::2]), 4, out)
    assert out.tolist() == [4, 5, 6, 7]
    with pytest.raises(TypeError, match="view with gaps"):
        moments.moments(np.ones((1, 8, 8), np.float32)[:, 2:6, 2:6])


def test_every_primitive_compiles_for_a_real_gpu():
    for dtype, expressions in ONLY.items():
        lines = [f"    out[i + {k}] = {expression}" for k, expression in enumerate([*COMMON, *expressions])]
        example = define(kernel_of("\n".join(["for i in each(n):", "    a, b = p[i], p[n]", *lines]), "p, n: int, out"))
        compile_for("sm_75", example, (("array", dtype), ("scalar", "int32"), ("array", "float64")))
