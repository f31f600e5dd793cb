// Sorts each lane of T. Ties keep their order, and NaN is highest.

// The data is [outer, length, inner], and the result [outer, kept, inner].
struct Lanes {
    i64 count, length, inner, padded, kept;
};

KERNEL fill(const T *data, Entry *entries, Lanes lanes, i64 flip) {
    FOR_EACH(i, lanes.count * lanes.padded) {
        const i64 lane = i / lanes.padded, index = i % lanes.padded;
        const i64 place =
            (lane / lanes.inner * lanes.length + index) * lanes.inner + lane % lanes.inner;
        entries[i] = {index < lanes.length ? key_of(as<Key>(data[place])) ^ flip : I64_MAX, index};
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
