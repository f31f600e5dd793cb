// The CTC loss of scores of T, as [steps, batch, classes], and its derivative. All is in float64,
// as on the CPU. A sequence's states are its label's classes with a blank around each.

DEVICE f64 impossible() { return -infinity(); }

DEVICE f64 log_add(f64 a, f64 b) {
    const f64 high = a > b ? a : b, low = a > b ? b : a;
    return low == impossible() ? high : high + log1p(exp(low - high));
}

// `total` is the log-probability of all alignments.
struct Sequence {
    i64 steps, states;
    f64 total;
};

// The lengths may be null.
struct Problem {
    const T *data;
    const Label *labels;
    const DataLength *data_lengths;
    const LabelLength *label_lengths;
    // For each row of scores, the logarithm of the softmax's denominator.
    f64 *log_sums;
    // As [steps, batch, most states]: the log-probability of all paths to a state and of all from
    // it, without that step's own output.
    f64 *before, *after;
    Sequence *sequences;
    Fault *fault;
    i64 steps, batch, classes, width, blank, padding;

    DEVICE i64 most_states() const { return 2 * width + 1; }
    DEVICE i64 class_of(i64 b, i64 state) const {
        return state % 2 ? as<i64>(labels[b * width + state / 2]) : blank;
    }
    DEVICE f64 log_prob(i64 row, i64 own) const {
        return as<f64>(data[row * classes + own]) - log_sums[row];
    }

    DEVICE Sequence refuse(i64 kind, i64 value, i64 limit) const {
        fault->raise(kind, value, limit);
        return {0, 0, impossible()};
    }

    DEVICE Sequence measure(i64 b) const {
        i64 count = label_lengths ? as<i64>(label_lengths[b]) : 0;
        while (!label_lengths && count < width && class_of(b, 2 * count + 1) != padding) ++count;
        if (count < 0 || count > width) return refuse(BAD_LABEL_LENGTH, count, width);
        for (i64 state = 1; state < 2 * count; state += 2) {
            const i64 own = class_of(b, state);
            if (own < 0 || own >= classes) return refuse(BAD_LABEL, own, classes);
        }
        const i64 length = data_lengths ? as<i64>(data_lengths[b]) : steps;
        if (length < 0 || length > steps) return refuse(BAD_DATA_LENGTH, length, steps);
        return {length, 2 * count + 1, count == 0 ? 0 : impossible()};
    }

    // All paths from one of the states before this one, or with `way` 1 to one of those after it.
    DEVICE f64 paths(const f64 *table, i64 row, i64 b, i64 state, i64 states, int way) const {
        f64 total = impossible();
        for (int distance = 0; distance <= 2; ++distance) {
            const i64 other = state + way * distance;
            if (other < 0 || other >= states) break;
            if (distance == 2 && class_of(b, other) == class_of(b, state)) break;
            const f64 own = log_prob(row, class_of(b, other));
            total = log_add(total, table[row * most_states() + other] + own);
        }
        return total;
    }
};

KERNEL sum_rows(Problem p, int lanes) {
    const i64 count = p.steps * p.batch, length = p.classes;
    FOR_EACH_LINE {
        f64 top = impossible(), total = 0;
        FOR_EACH_PLACE(i) top = larger(top, as<f64>(p.data[i]));
        top = across_lanes(top, lane, lanes, 1, Larger());
        FOR_EACH_PLACE(i) total += exp(as<f64>(p.data[i]) - top);
        total = across_lanes(total, lane, lanes, 1, Add());
        if (lane == 0 && line < count) p.log_sums[line] = top + log(total);
    }
}

// One block goes through one sequence, from both ends at once.
KERNEL align(Problem p, T *losses) {
    for (i64 b = blockIdx.x; b < p.batch; b += gridDim.x) {
        Sequence s = p.measure(b);
        for (i64 step = 0; step < s.steps; ++step) {
            const i64 early = step * p.batch + b, late = (s.steps - 1 - step) * p.batch + b;
            for (i64 state = threadIdx.x; state < s.states; state += THREADS) {
                f64 &before = p.before[early * p.most_states() + state];
                f64 &after = p.after[late * p.most_states() + state];
                if (step == 0) {
                    before = state < 2 ? 0 : impossible();
                    after = state >= s.states - 2 ? 0 : impossible();
                } else {
                    before = p.paths(p.before, early - p.batch, b, state, s.states, -1);
                    after = p.paths(p.after, late + p.batch, b, state, s.states, 1);
                }
            }
            __syncthreads();
        }
        if (threadIdx.x > 0) continue;
        // A path ends in one of the last two states, which are those that lead to the last blank.
        if (s.steps > 0)
            s.total = p.paths(p.before, (s.steps - 1) * p.batch + b, b, s.states - 1, s.states, -1);
        p.sequences[b] = s, losses[b] = as<T>(-s.total);
    }
}

DEVICE bool has_derivative(const Problem &p, i64 row) {
    const Sequence &s = p.sequences[row % p.batch];
    return row / p.batch < s.steps && s.total != impossible();
}

KERNEL start_derivative(Problem p, T *out) {
    FOR_EACH(i, p.steps * p.batch * p.classes) {
        const i64 row = i / p.classes;
        out[i] = as<T>(has_derivative(p, row) ? exp(p.log_prob(row, i % p.classes)) : 0.0);
    }
}

// The first state of each class takes off the share of all that class's states.
KERNEL finish_derivative(Problem p, T *out) {
    FOR_EACH(i, p.steps * p.batch * p.most_states()) {
        const i64 row = i / p.most_states(), first = i % p.most_states(), b = row % p.batch;
        const Sequence s = p.sequences[b];
        if (first >= s.states || !has_derivative(p, row)) continue;
        const i64 own = p.class_of(b, first);
        i64 state = 0;
        while (p.class_of(b, state) != own) ++state;
        if (state < first) continue;
        const f64 log_prob = p.log_prob(row, own);
        f64 derivative = exp(log_prob);
        for (i64 place = i; state < s.states; ++state, ++place) {
            if (p.class_of(b, state) == own)
                derivative -= exp(p.before[place] + log_prob + p.after[place] - s.total);
        }
        out[row * p.classes + own] = as<T>(derivative);
    }
}
