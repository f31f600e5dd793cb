// Reduces T to Out, by way of Wide. The line that follows this file chooses the reducer.

template <bool SKIPS_NAN> struct Sum {
    typedef Wide Total;
    DEVICE static Total start() { return 0; }
    DEVICE static Total lift(Wide x, i64) { return SKIPS_NAN && x != x ? 0 : x; }
    DEVICE Total operator()(Total a, Total b) const { return a + b; }
    DEVICE static Out epilogue(Total total, i64 divisor) { return as<Out>(total / (Wide)divisor); }
};

template <bool SKIPS_NAN> struct Product : Sum<SKIPS_NAN> {
    DEVICE static Wide start() { return 1; }
    DEVICE static Wide lift(Wide x, i64) { return SKIPS_NAN && x != x ? 1 : x; }
    DEVICE Wide operator()(Wide a, Wide b) const { return a * b; }
};

template <bool MAX> struct Extreme : Sum<false> {
    DEVICE static Wide start() { return as<Wide>(MAX ? -infinity() : infinity()); }
    DEVICE Wide operator()(Wide a, Wide b) const { return MAX ? larger(a, b) : smaller(a, b); }
};

// The first NaN, or else the first extreme.
template <bool MAX> struct Position {
    struct Total {
        Wide value;
        i64 index;
    };
    DEVICE static Total start() { return {Extreme<MAX>::start(), I64_MAX}; }
    DEVICE static Total lift(Wide x, i64 index) { return {x, index}; }
    DEVICE static bool beats(Wide a, Wide b) { return (MAX ? a > b : a < b) || (a != a && b == b); }
    DEVICE Total operator()(Total a, Total b) const {
        return beats(a.value, b.value) || (!beats(b.value, a.value) && a.index < b.index) ? a : b;
    }
    DEVICE static Out epilogue(Total total, i64) { return as<Out>(total.index); }
};

#define REDUCE_BY(R)                                                                               \
    KERNEL reduce_to(const T *data, Out *out, i64 divisor, R::Total *parts, Pass pass) {           \
        reduce<R>(                                                                                 \
            pass, parts, [&](i64, i64 place, i64 i) { return R::lift(as<Wide>(data[place]), i); }, \
            [&](i64 output, R::Total total) { out[output] = R::epilogue(total, divisor); });       \
    }
