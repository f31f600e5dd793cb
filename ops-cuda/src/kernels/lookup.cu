// Reads, adds and writes at the places that an array of Index selects.

constexpr i64 SLICES = 0, ELEMENTS = 1, COORDINATES = 2;
constexpr i64 CLIP = 0, RAISE = 1, WRAP = 2;

// The array is [outer, length, inner], and the selection [outer, picked, inner].
struct Lookup {
    i64 kind, mode, length, picked, inner;
    // The axes that coordinates index, which make up `length`.
    i64 rank, dims[8];
    Fault *fault;

    // -1 for an index that is refused.
    DEVICE i64 resolve(Index given, i64 limit) const {
        const i64 index = as<i64>(given);
        if (index >= 0 && index < limit) return index;
        if (mode == CLIP) return index < 0 ? 0 : limit - 1;
        if (mode == WRAP || (kind != SLICES && index < 0 && index >= -limit))
            return (index % limit + limit) % limit;
        fault->raise(BAD_INDEX, index, limit);
        return -1;
    }

    DEVICE i64 place(const Index *indices, i64 i) const {
        const i64 row = i / inner, block = row / picked, pick = row - block * picked;
        i64 position = 0;
        if (kind != COORDINATES) position = resolve(indices[kind == SLICES ? pick : i], length);
        for (int axis = 0; axis < rank && position >= 0; ++axis) {
            const i64 along = resolve(indices[axis * picked + pick], dims[axis]);
            position = along < 0 ? -1 : position * dims[axis] + along;
        }
        return position < 0 ? -1 : (block * length + position) * inner + (i - row * inner);
    }
};

KERNEL select(const T *data, const Index *indices, T *out, Lookup lookup, i64 count) {
    FOR_EACH(i, count) {
        const i64 place = lookup.place(indices, i);
        out[i] = place < 0 ? T() : data[place];
    }
}

KERNEL spread(const T *values, const Index *indices, Wide *totals, Lookup lookup, i64 count) {
    FOR_EACH(i, count) {
        const i64 place = lookup.place(indices, i);
        if (place >= 0) add_to(totals + place, as<Wide>(values[i]));
    }
}

// Of several values for one place the last stays. Step 0 clears the claims on the places that are
// picked, in step 1 each pick claims its place, and in step 2 the highest claim writes.
KERNEL assign(const T *values, const Index *indices, T *out, Lookup lookup, i64 count, u64 *claims,
              int step) {
    FOR_EACH(i, step < 2 ? lookup.picked : count) {
        const i64 place = lookup.place(indices, step < 2 ? i * lookup.inner : i);
        if (place < 0) continue;
        u64 &claim = claims[place / lookup.inner];
        if (step == 0) claim = 0;
        else if (step == 1) atomicMax(&claim, (u64)i);
        else if (claim == i / lookup.inner) out[place] = values[i];
    }
}
