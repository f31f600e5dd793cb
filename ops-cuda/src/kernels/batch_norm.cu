// Batch normalization of T as [outer, channels, inner], with statistics in Wide. A null gamma is 1.
// Every kernel reads memory in order, wherever the channels are.

struct Dims {
    i64 outer, channels, inner;

    DEVICE i64 count() const { return outer * channels * inner; }
    DEVICE i64 channel(i64 place) const { return place / inner % channels; }
};

DEVICE Wide inverse_deviation(Wide variance, f64 eps) {
    const Wide deviation = sqrt(variance + (Wide)eps);
    return deviation == 0 ? 0 : 1 / deviation;
}

// Chan's update of the mean and the sum of squared deviations, which needs one pass.
struct Moments {
    struct Total {
        Wide count, mean, squares;
    };
    DEVICE static Total start() { return {0, 0, 0}; }
    DEVICE Total operator()(Total a, Total b) const {
        if (a.count == 0 || b.count == 0) return a.count == 0 ? b : a;
        const Wide count = a.count + b.count, gap = b.mean - a.mean, share = b.count / count;
        return {count, a.mean + gap * share, a.squares + b.squares + gap * gap * a.count * share};
    }
};

KERNEL measure(const T *data, Wide *means, Wide *inverses, f64 eps, Moments::Total *parts,
               Pass pass) {
    const auto lift = [&](i64, i64 place, i64) {
        return Moments::Total{1, as<Wide>(data[place]), 0};
    };
    reduce<Moments>(pass, parts, lift, [&](i64 c, Moments::Total total) {
        means[c] = total.mean, inverses[c] = inverse_deviation(total.squares / total.count, eps);
    });
}

KERNEL adopt(const Wide *moving_mean, const Wide *moving_var, Wide *means, Wide *inverses,
             Dims dims, f64 eps) {
    FOR_EACH(c, dims.channels)
        means[c] = moving_mean[c], inverses[c] = inverse_deviation(moving_var[c], eps);
}

KERNEL normalize(const T *data, const Wide *gamma, const Wide *beta, const Wide *means,
                 const Wide *inverses, T *out, Dims dims) {
    FOR_EACH(i, dims.count()) {
        const i64 c = dims.channel(i);
        out[i] =
            as<T>((as<Wide>(data[i]) - means[c]) * inverses[c] * (gamma ? gamma[c] : 1) + beta[c]);
    }
}

struct HeadSums {
    struct Total {
        Wide plain, weighted;
    };
    DEVICE static Total start() { return {0, 0}; }
    DEVICE Total operator()(Total a, Total b) const {
        return {a.plain + b.plain, a.weighted + b.weighted};
    }
};

KERNEL sum_heads(const T *head, const T *data, const Wide *means, const Wide *inverses,
                 Wide *to_gamma, Wide *to_beta, HeadSums::Total *parts, Pass pass) {
    const auto lift = [&](i64 c, i64 place, i64) {
        const Wide own = as<Wide>(head[place]);
        return HeadSums::Total{own, own * ((as<Wide>(data[place]) - means[c]) * inverses[c])};
    };
    reduce<HeadSums>(pass, parts, lift, [&](i64 c, HeadSums::Total total) {
        to_gamma[c] = total.weighted, to_beta[c] = total.plain;
    });
}

KERNEL backward(const T *head, const T *data, const Wide *means, const Wide *inverses,
                const Wide *to_gamma, const Wide *to_beta, const Wide *gamma, T *to_data, Dims dims,
                int is_from_batch) {
    FOR_EACH(i, dims.count()) {
        const i64 c = dims.channel(i);
        Wide own = as<Wide>(head[i]);
        if (is_from_batch) {
            const Wide standard = (as<Wide>(data[i]) - means[c]) * inverses[c];
            own -= (to_beta[c] + standard * to_gamma[c]) / (dims.outer * dims.inner);
        }
        to_data[i] = as<T>(own * inverses[c] * (gamma ? gamma[c] : 1));
    }
}
