"""A call of each function, method and operator of mx.np, as an expression that NumPy can run too.

`a` and `b` are arrays of shape (3, 3), `s` is a Python scalar and `t` the name of a type. `mask`
and `at` are booleans of that shape and three indices. An expression is tried with every type for
each of `a`, `b` and `t`, and with every scalar.
"""

UNARY = """
    abs absolute fabs negative sign square sqrt cbrt exp expm1 log log10 log1p log2 sin cos tan
    arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh degrees radians rad2deg deg2rad
    rint ceil floor trunc fix around round round_ invert bitwise_not logical_not isnan isinf
    isposinf isneginf isfinite nan_to_num copy ravel transpose squeeze flip fliplr flipud rot90
    tril diag diagflat diagonal trace diff ediff1d sort zeros_like ones_like atleast_1d
    atleast_2d atleast_3d
"""
BINARY = """
    add subtract multiply divide true_divide mod remainder power maximum minimum arctan2 hypot
    copysign lcm bitwise_and bitwise_or bitwise_xor equal not_equal greater greater_equal
    less less_equal
"""
REDUCTIONS = "sum prod mean std var max min argmax argmin cumsum"
ALL_REDUCTIONS = f"{REDUCTIONS} product amax amin all any sometrue average"
JOINS = "concatenate stack vstack row_stack hstack dstack column_stack"
PRODUCTS = "dot matmul tensordot inner outer vdot append"
OPERATORS = ["+", "-", "*", "/", "%", "**", "==", "!=", "<", "<=", ">", ">="]

CALLS = [
    *(f"np.{name}(a)" for name in UNARY.split()),
    *(f"np.{name}({pair})" for name in BINARY.split() for pair in ("a, b", "a, s", "s, a")),
    *(f"a {sign} {other}" for sign in OPERATORS for other in "bs"),
    *(f"s {sign} a" for sign in OPERATORS),
    *(f"np.{name}(a{axis})" for name in ALL_REDUCTIONS.split() for axis in ("", ", axis=0")),
    *(f"a.{name}(axis=1)" for name in REDUCTIONS.split()),
    *(f"np.{name}(small(a), dtype=t)" for name in ("sum", "prod", "cumsum")),
    *(f"np.{name}([a, b])" for name in JOINS.split()),
    *(f"np.{name}(a, b)" for name in PRODUCTS.split()),
    *(f"np.{name}(a, 3)" for name in ("split", "array_split", "hsplit", "vsplit")),
    *(f"np.linalg.{name}(regular(a))" for name in ("inv", "det", "slogdet", "pinv", "eigvalsh")),
    *(f"np.linalg.norm(a, {order})" for order in ("None", "1, 0", "2, 1", "3, 1", "'nuc'")),
    *("-a", "a.T", "a.flatten()", "(small(a) * 15).round(-1)", "a.swapaxes(0, 1)", "a.dot(b)"),
    "small(a).astype(t)",
    "a.clip(s, None)",
    "a.repeat(2)",
    "a.take(at, 1)",
    "a[1:, ::-1]",
    "np.argsort(a, kind='stable')",
    "np.around(a, 1)",
    "np.average(a, axis=0, weights=small(b) + 1)",
    "np.bincount(small(a).reshape(-1))",
    "np.bincount(np.abs(at), weights=a[0])",
    "np.broadcast_to(a, (2, 3, 3))",
    "np.clip(a, None, s)",
    "np.clip(a, -2, s)",
    "np.clip(a, b, None)",
    "np.delete(a, at[1:], axis=0)",
    "np.dsplit(np.expand_dims(a, 0), 3)",
    "np.ediff1d(a, to_end=small(b))",
    "np.einsum('ij,kj->ik', a, b)",
    "np.einsum('ii', a)",
    "np.full_like(a, stored(s, a))",
    "np.histogram(a, 4, (-3, 4))",
    "np.insert(a, 1, small(b), axis=0)",
    "np.insert(a, at, stored(s, a))",
    "np.ldexp(a, b)",
    "np.ldexp(a, s)",
    "np.ldexp(s, small(a))",
    "np.linalg.cholesky(regular(a))",
    "np.linalg.eigh(regular(a))[0]",
    "np.linalg.solve(regular(a), small(b))",
    "np.linalg.tensorinv(regular(a), 1)",
    "np.linalg.tensorsolve(regular(a), small(b)[0])",
    "np.max(a, initial=stored(s, a))",
    "np.mean(small(a), dtype='int32')",
    "np.mean(a, dtype='float64')",
    "np.moveaxis(a, 0, 1)",
    "np.pad(a, ((1, 0), (0, 2)), 'maximum')",
    "np.percentile(a, 30, axis=0)",
    "np.polyval(small(a)[0], b)",
    "np.power(small(a), small(b))",
    "np.power(s, small(a))",
    "np.quantile(a, 0.75, interpolation='lower')",
    "np.reciprocal(small(a) + 1)",
    "np.repeat(a, [1, 0, 2], axis=1)",
    "np.reshape(a, (9, 1))",
    "np.resize(a, (2, 5))",
    "np.roll(a, -2)",
    "np.take(a, at)",
    "np.tile(a, 2)",
    "np.unique(a, return_index=True, return_inverse=True, return_counts=True)",
    "np.where(a, b, -1)",
    "np.where(mask, a, b)",
    "np.where(mask, a, s)",
    "np.where(mask, s, a)",
    "np.where(mask, s, 2)",
]

# Symbols have no such function, method or operator, or it has no array to take as an input.
EAGER_CALLS = [
    *(f"a {sign} {other}" for sign in "&|^" for other in "bs"),
    *("~a", "abs(a)"),
    *(f"a {sign}= {other}" for sign in "+-*/%&|^" for other in "bs"),
    *(f"a[{key}] = stored(s, a)" for key in (":", "1", "0, 1", "::2, 1:", "mask", "at")),
    *(f"a[{key}] = small(b)[{key}]" for key in (":", "1", "::2, 1:", "mask")),
    *("a[mask]", "a[at]", "a[at, at]", "a.nonzero()", "a.all()", "a.any()", "a @ b", "a.sort()"),
    "np.arange(-3, 9, 2, dtype=t)",
    "np.arange(s + 0, s + 3, dtype='int64')",
    "np.array(a, dtype=a.dtype)",
    "np.broadcast_arrays(a, b[0])",
    "np.diag_indices_from(a)",
    "np.eye(2, 3, 1, dtype=t)",
    "np.full(2, s, dtype='int64')",
    "np.identity(2, dtype=t)",
    "np.indices((2, 3), dtype=t)",
    "np.linspace(-3, 4, 5, False, True, dtype=t)",
    "np.logspace(0, 2, 4, dtype=t)",
    "np.meshgrid(a[0], b[1])",
    "np.nonzero(a)",
    "np.ones(2, dtype=t)",
    "np.repeat(a, np.abs(at), axis=0)",
    "np.unravel_index(np.abs(at), (2, 3))",
    "np.zeros(2, dtype=t)",
]
