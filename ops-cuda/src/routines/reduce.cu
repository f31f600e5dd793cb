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

struct Pass {
    Walk kept, reduced;
    i64 outputs, length;
    // How many threads share an output, and whether those are neighbours.
    i64 lanes, has_rows;
    i64 divisor;
};

// Each row of blocks takes a part of every line, and leaves its totals in `parts` unless it is
// alone.
template <class R, class In>
DEVICE void reduce(const In *data, typename R::Total *parts, Out *out, const Pass &pass) {
    const int lanes = pass.lanes, groups = THREADS / lanes, own = threadIdx.x;
    const int lane = pass.has_rows ? own % lanes : own / groups;
    const int group = pass.has_rows ? own / lanes : own % groups;
    for (i64 first = (i64)blockIdx.x * groups; first < pass.outputs;
         first += (i64)gridDim.x * groups) {
        const i64 output = first + group;
        typename R::Total total = R::start();
        if (output < pass.outputs) {
            i64 line, offset, unused;
            pass.kept.locate(output, pass.outputs, line, unused);
            for (i64 i = blockIdx.y * lanes + lane; i < pass.length; i += gridDim.y * lanes) {
                pass.reduced.locate(i, pass.length, offset, unused);
                if constexpr (same<In, T>)
                    total = R()(total, R::lift(as<Wide>(data[line + offset]), i));
                else total = R()(total, data[line + offset].total);
            }
        }
        total = across_lanes(total, lane, lanes, pass.has_rows ? 1 : groups, R());
        if (lane > 0 || output >= pass.outputs) continue;
        if (gridDim.y > 1) parts[blockIdx.y * pass.outputs + output] = total;
        else out[output] = R::epilogue(total, pass.divisor);
    }
}

#define REDUCE_BY(R)                                                                               \
    struct Part {                                                                                  \
        R::Total total;                                                                            \
    };                                                                                             \
    KERNEL reduce_data(const T *data, R::Total *parts, Out *out, Pass pass) {                      \
        reduce<R>(data, parts, out, pass);                                                         \
    }                                                                                              \
    KERNEL reduce_parts(const Part *data, R::Total *parts, Out *out, Pass pass) {                  \
        reduce<R>(data, parts, out, pass);                                                         \
    }
