// Matrix products of T, with sums in Wide. Each element of the result is a line of terms.

struct Product {
    i64 rows, columns, depth;
    // To the next row and along the depth in `a`; to the next column and along the depth in `b`.
    i64 steps[2][2];
};

KERNEL product(const T *a, const T *b, T *out, Product p, i64 count, int lanes, int adds) {
    const i64 length = p.depth;
    FOR_EACH_LINE {
        const i64 column = line % p.columns, row = line / p.columns % p.rows;
        const i64 matrix = line / p.columns / p.rows;
        const i64 of_a = matrix * p.rows * p.depth + row * p.steps[0][0];
        const i64 of_b = matrix * p.columns * p.depth + column * p.steps[1][0];
        Wide total = 0;
        FOR_EACH_PLACE(i) {
            total += as<Wide>(a[of_a + (i - start) * p.steps[0][1]]) *
                     as<Wide>(b[of_b + (i - start) * p.steps[1][1]]);
        }
        if (lanes > 1) total = across_lanes(total, lane, lanes, 1, Add());
        if (lane == 0 && line < count)
            out[line] = as<T>(adds ? as<Wide>(out[line]) + total : total);
    }
}
