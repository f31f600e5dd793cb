// A bitonic sort of each lane of T, padded to a power of two. Ties keep their order, and NaN is
// highest.

struct alignas(16) Entry {
    i64 key, index;
};

// The data is [outer, length, inner], and the result [outer, kept, inner].
struct Lanes {
    i64 count, length, inner, padded, kept;
};

DEVICE i64 key_of(i64 x) { return x; }
DEVICE i64 key_of(f64 x) {
    const i64 bits = __double_as_longlong(x == 0 ? 0.0 : x);
    return x != x ? I64_MAX : bits < 0 ? bits ^ I64_MAX : bits;
}

KERNEL fill(const T *data, Entry *entries, Lanes lanes, i64 flip) {
    FOR_EACH(i, lanes.count * lanes.padded) {
        const i64 lane = i / lanes.padded, index = i % lanes.padded;
        const i64 place =
            (lane / lanes.inner * lanes.length + index) * lanes.inner + lane % lanes.inner;
        entries[i] = {index < lanes.length ? key_of(as<Key>(data[place])) ^ flip : I64_MAX, index};
    }
}

// Orders one pair that is `gap` apart, within runs of `run` that rise and fall in turn.
DEVICE void exchange(Entry *entries, i64 pair, i64 padded, i64 run, i64 gap) {
    const i64 low = 2 * pair - (pair & (gap - 1));
    const Entry a = entries[low], b = entries[low + gap];
    const bool is_descending = a.key > b.key || (a.key == b.key && a.index > b.index);
    if (is_descending == ((low & (padded - 1) & run) == 0))
        entries[low] = b, entries[low + gap] = a;
}

KERNEL merge_far(Entry *entries, Lanes lanes, i64 run, i64 gap) {
    FOR_EACH(pair, lanes.count * lanes.padded / 2) exchange(entries, pair, lanes.padded, run, gap);
}

// All steps of the runs from `first` to `last` whose pairs stay within one block.
KERNEL merge_near(Entry *entries, Lanes lanes, i64 first, i64 last) {
    const i64 pairs = lanes.count * lanes.padded / 2;
    for (i64 start = (i64)blockIdx.x * THREADS; start < pairs; start += (i64)gridDim.x * THREADS) {
        for (i64 run = first; run <= last; run *= 2) {
            for (i64 gap = smaller<i64>(run / 2, THREADS); gap > 0; gap /= 2) {
                if (start + threadIdx.x < pairs)
                    exchange(entries, start + threadIdx.x, lanes.padded, run, gap);
                __syncthreads();
            }
        }
    }
}

// Each of the results may be null.
KERNEL collect(const T *data, const Entry *entries, T *values, Index *indices, T *mask,
               Lanes lanes) {
    FOR_EACH(i, lanes.count * lanes.kept) {
        const i64 column = i % lanes.inner, rank = i / lanes.inner % lanes.kept,
                  block = i / lanes.inner / lanes.kept;
        const i64 index = entries[(block * lanes.inner + column) * lanes.padded + rank].index;
        const i64 place = (block * lanes.length + index) * lanes.inner + column;
        if (values) values[i] = data[place];
        if (indices) indices[i] = as<Index>(index);
        if (mask) mask[place] = as<T>(1);
    }
}
