// A bitonic sort of lists whose length, `padded`, is a power of two.

// Orders one pair that is `gap` apart, within runs of `run` that rise and fall in turn.
DEVICE void exchange(Entry *entries, i64 pair, i64 padded, i64 run, i64 gap) {
    const i64 low = 2 * pair - (pair & (gap - 1));
    const Entry a = entries[low], b = entries[low + gap];
    const bool is_descending = a.key > b.key || (a.key == b.key && a.index > b.index);
    if (is_descending == ((low & (padded - 1) & run) == 0))
        entries[low] = b, entries[low + gap] = a;
}

KERNEL merge_far(Entry *entries, i64 pairs, i64 padded, i64 run, i64 gap) {
    FOR_EACH(pair, pairs) exchange(entries, pair, padded, run, gap);
}

// All steps of the runs from `first` to `last` whose pairs stay within one block.
KERNEL merge_near(Entry *entries, i64 pairs, i64 padded, i64 first, i64 last) {
    for (i64 start = (i64)blockIdx.x * THREADS; start < pairs; start += (i64)gridDim.x * THREADS) {
        for (i64 run = first; run <= last; run *= 2) {
            for (i64 gap = smaller<i64>(run / 2, THREADS); gap > 0; gap /= 2) {
                if (start + threadIdx.x < pairs)
                    exchange(entries, start + threadIdx.x, padded, run, gap);
                __syncthreads();
            }
        }
    }
}
