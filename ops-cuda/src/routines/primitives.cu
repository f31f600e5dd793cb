// The primitives of formulas that C++ lacks. `Scalar` in the SDK says what each means.

template <class T, int WIDTH> struct alignas(sizeof(T) * WIDTH) Pack {
    T items[WIDTH];
};

// Whole numbers wrap around.
template <class T> DEVICE T add(T a, T b) { return a + b; }
template <class T> DEVICE T subtract(T a, T b) { return a - b; }
template <class T> DEVICE T divide(T a, T b) { return a / b; }
template <class T> DEVICE T negate(T a) { return -a; }
template <class T> DEVICE T magnitude(T a) { return fabs(a); }
template <class T> DEVICE T power(T a, T b) { return b == 2 ? multiply(a, a) : pow(a, b); }
DEVICE i64 add(i64 a, i64 b) { return (u64)a + b; }
DEVICE i64 subtract(i64 a, i64 b) { return (u64)a - b; }
DEVICE i64 multiply(i64 a, i64 b) { return (u64)a * b; }
DEVICE i64 negate(i64 a) { return 0 - (u64)a; }
DEVICE i64 divide(i64 a, i64 b) { return b == 0 ? 0 : b == -1 ? negate(a) : a / b; }
DEVICE i64 magnitude(i64 a) { return a < 0 ? negate(a) : a; }

DEVICE i64 power(i64 base, i64 exponent) {
    if ((u64)exponent >> 32) return as<i64>(pow((f64)base, (f64)exponent));
    i64 result = 1;
    for (; exponent; exponent /= 2, base = multiply(base, base)) {
        if (exponent & 1) result = multiply(result, base);
    }
    return result;
}

template <class T> DEVICE T modulo(T a, T b) {
    if (b == 0) return 0;
    T rest;
    if constexpr (is_real<T>) rest = fmod(a, b);
    else rest = b == -1 ? 0 : a % b;
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

// By reflection, the recurrence and the asymptotic series.
template <class T> DEVICE T digamma(T given) {
    const f64 pi = 3.14159265358979323846;
    f64 x = given, shift = 0;
    if (x <= 0) {
        if (x == floor(x)) return infinity();
        shift = pi / tan(pi * x);
        x = 1 - x;
    }
    for (; x < 12; x += 1) shift += 1 / x;
    const f64 r = 1 / (x * x);
    const f64 far = 1.0 / 252 - r * (1.0 / 240 - r * (1.0 / 132 - r * 691.0 / 32760));
    return log(x) - 0.5 / x - r * (1.0 / 12 - r * (1.0 / 120 - r * far)) - shift;
}
