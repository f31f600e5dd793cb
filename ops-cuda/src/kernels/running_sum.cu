// Running sums of T as Out, by way of Wide. A thread has one chunk of one lane.

// The data is [outer, length, inner], and the chunks' totals are [outer, count, inner].
struct Chunks {
    i64 outer, length, inner, count, size;

    template <class Visit> DEVICE void for_each_place(i64 i, Visit visit) const {
        const i64 chunk = i / inner % count, end = smaller((chunk + 1) * size, length);
        const i64 lane = i / inner / count * length * inner + i % inner;
        for (i64 k = chunk * size; k < end; ++k) visit(lane + k * inner);
    }
};

KERNEL add_up(const T *data, Wide *totals, Chunks c) {
    FOR_EACH(i, c.outer * c.count * c.inner) {
        Wide total = 0;
        c.for_each_place(i, [&](i64 place) { total += as<Wide>(data[place]); });
        totals[i] = total;
    }
}

// `carries` are the running sums of the totals. As in NumPy, each sum continues from the one before
// as that is stored.
KERNEL scan(const T *data, const Wide *carries, Out *out, Chunks c) {
    FOR_EACH(i, c.outer * c.count * c.inner) {
        Wide total = i / c.inner % c.count > 0 ? carries[i - c.inner] : 0;
        c.for_each_place(i, [&](i64 place) {
            const Out sum = as<Out>(total + as<Wide>(data[place]));
            out[place] = sum, total = as<Wide>(sum);
        });
    }
}
