// Non-maximum suppression and greedy matching of T. One block makes all choices of one list.

// Left, top, right and bottom. Products are rounded, so that a box at the threshold falls as on the
// CPU.
struct Rectangle {
    Wide sides[4];

    DEVICE Rectangle(const T *numbers, bool is_centred) {
        for (int k = 0; k < 2; ++k) {
            const Wide first = as<Wide>(numbers[k]), second = as<Wide>(numbers[k + 2]);
            sides[k] = is_centred ? first - second / 2 : first;
            sides[k + 2] = is_centred ? first + second / 2 : second;
        }
    }

    DEVICE Wide area() const { return multiply(sides[2] - sides[0], sides[3] - sides[1]); }

    DEVICE Wide overlap(const Rectangle &other) const {
        const auto shared = [&](int k) {
            const Wide *a = sides, *b = other.sides;
            const Wide length =
                (a[k + 2] < b[k + 2] ? a[k + 2] : b[k + 2]) - (a[k] > b[k] ? a[k] : b[k]);
            return length > 0 ? length : 0;
        };
        const Wide common = multiply(shared(0), shared(1));
        return common > 0 ? common / (area() + other.area() - common) : 0;
    }
};

// `count` lists of `rows` rows of `width` numbers.
struct Lists {
    i64 count, rows, width, padded;
    // How many of the best rows are looked at. With 0 all stay as they are.
    i64 considered;
    i64 coordinates, score, id, ignores_ids, is_centred, gives_centred;
    f64 least, background, threshold;
};

// A row that is not valid gets the key of the padding.
KERNEL rank_rows(const T *data, Entry *entries, Lists l) {
    FOR_EACH(i, l.count * l.padded) {
        const i64 index = i % l.padded;
        const T *row = data + (i / l.padded * l.rows + index) * l.width;
        const bool is_valid = index < l.rows && as<Wide>(row[l.score]) > (Wide)l.least &&
                              (l.id < 0 || as<Wide>(row[l.id]) != (Wide)l.background);
        entries[i] = {is_valid ? ~key_of(as<f64>(row[l.score])) : I64_MAX, index};
    }
}

// Each row that stays drops the later ones that it overlaps. `sources` gets those that stay.
KERNEL suppress(const T *data, Entry *entries, i64 *sources, Lists l) {
    for (i64 list = blockIdx.x; list < l.count; list += gridDim.x) {
        Entry *order = entries + list * l.padded;
        const T *rows = data + list * l.rows * l.width;
        const auto group = [&](const T *row) {
            return l.id < 0 || l.ignores_ids ? 0 : as<i64>(row[l.id]);
        };
        i64 kept = 0;
        for (i64 i = 0; i < l.considered && order[i].key != I64_MAX; ++i) {
            if (order[i].index < 0) continue;
            if (threadIdx.x == 0) sources[list * l.rows + kept] = order[i].index;
            ++kept;
            const T *row = rows + order[i].index * l.width;
            const Rectangle better(row + l.coordinates, l.is_centred);
            for (i64 j = i + 1 + threadIdx.x; j < l.considered; j += THREADS) {
                if (order[j].key == I64_MAX) break;
                if (order[j].index < 0) continue;
                const T *other = rows + order[j].index * l.width;
                const Rectangle worse(other + l.coordinates, l.is_centred);
                if (group(other) == group(row) && worse.overlap(better) > (Wide)l.threshold)
                    order[j].index = -1;
            }
            __syncthreads();
        }
        for (i64 i = kept + threadIdx.x; i < l.rows; i += THREADS)
            sources[list * l.rows + i] = l.considered ? -1 : i;
    }
}

KERNEL gather_rows(const T *data, const i64 *sources, T *out, Lists l) {
    FOR_EACH(i, l.count * l.rows * l.width) {
        const i64 row = i / l.width, source = sources[row], side = i % l.width - l.coordinates;
        const T *numbers = data + (row - row % l.rows + source) * l.width + l.coordinates;
        if (source < 0) {
            out[i] = as<T>(-1);
        } else if (side < 0 || side >= 4 || l.is_centred == l.gives_centred) {
            out[i] = numbers[side];
        } else {
            const Rectangle box(numbers, l.is_centred);
            const Wide low = box.sides[side % 2], high = box.sides[side % 2 + 2];
            out[i] = as<T>(l.is_centred ? box.sides[side]
                           : side < 2   ? (low + high) / 2
                                        : high - low);
        }
    }
}

// `out` starts as zeros.
KERNEL return_rows(const T *head, const i64 *sources, T *out, Lists l) {
    FOR_EACH(i, l.count * l.rows * l.width) {
        const i64 row = i / l.width, source = sources[row];
        if (source >= 0) out[(row - row % l.rows + source) * l.width + i % l.width] = head[i];
    }
}

struct Matrices {
    i64 count, rows, columns, most;
    f64 sign, threshold;
};

struct Lowest {
    DEVICE Entry operator()(Entry a, Entry b) const {
        return a.key < b.key || (a.key == b.key && a.index < b.index) ? a : b;
    }
};

// A row or a column is free while its result is -1.
KERNEL match(const T *data, T *by_row, T *by_column, Matrices m) {
    const i64 size = m.rows * m.columns;
    for (i64 matrix = blockIdx.x; matrix < m.count; matrix += gridDim.x) {
        T *of_rows = by_row + matrix * m.rows, *of_columns = by_column + matrix * m.columns;
        for (i64 i = threadIdx.x; i < m.rows; i += THREADS) of_rows[i] = as<T>(-1);
        for (i64 i = threadIdx.x; i < m.columns; i += THREADS) of_columns[i] = as<T>(-1);
        for (i64 matched = 0; matched < m.most; ++matched) {
            __syncthreads();
            Entry best = {I64_MAX, 0};
            for (i64 i = threadIdx.x; i < size; i += THREADS) {
                const f64 score = m.sign * as<f64>(data[matrix * size + i]);
                if (score > m.sign * m.threshold && as<Wide>(of_rows[i / m.columns]) < 0 &&
                    as<Wide>(of_columns[i % m.columns]) < 0)
                    best = Lowest()(best, {~key_of(score), i});
            }
            best = across_lanes(best, threadIdx.x, THREADS, 1, Lowest());
            if (best.key == I64_MAX) break;
            const i64 row = best.index / m.columns, column = best.index % m.columns;
            if (threadIdx.x == 0) of_rows[row] = as<T>(column), of_columns[column] = as<T>(row);
        }
    }
}
