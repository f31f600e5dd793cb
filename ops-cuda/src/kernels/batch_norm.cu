// Batch normalization of T as [outer, channels, inner], with statistics in Wide. A null gamma is 1.

struct Dims {
    i64 outer, channels, inner;

    DEVICE i64 per_channel() const { return outer * inner; }
    DEVICE i64 place(i64 channel, i64 i) const {
        return (i / inner * channels + channel) * inner + i % inner;
    }
};

#define FOR_EACH_CHANNEL(c) for (i64 c = blockIdx.x; c < dims.channels; c += gridDim.x)

template <class Term> DEVICE Wide channel_sum(Dims dims, i64 channel, Term term) {
    Wide total = 0;
    for (i64 i = threadIdx.x; i < dims.per_channel(); i += THREADS)
        total += term(dims.place(channel, i));
    return across_lanes(total, threadIdx.x, THREADS, 1, Add());
}

DEVICE Wide inverse_deviation(Wide variance, f64 eps) {
    const Wide deviation = sqrt(variance + (Wide)eps);
    return deviation == 0 ? 0 : 1 / deviation;
}

KERNEL measure(const T *data, Wide *means, Wide *inverses, Dims dims, f64 eps) {
    FOR_EACH_CHANNEL(c) {
        const Wide mean =
            channel_sum(dims, c, [&](i64 i) { return as<Wide>(data[i]); }) / dims.per_channel();
        const auto square = [&](i64 i) {
            return (as<Wide>(data[i]) - mean) * (as<Wide>(data[i]) - mean);
        };
        const Wide variance = channel_sum(dims, c, square) / dims.per_channel();
        if (threadIdx.x == 0) means[c] = mean, inverses[c] = inverse_deviation(variance, eps);
    }
}

KERNEL adopt(const Wide *moving_mean, const Wide *moving_var, Wide *means, Wide *inverses,
             Dims dims, f64 eps) {
    FOR_EACH(c, dims.channels)
        means[c] = moving_mean[c], inverses[c] = inverse_deviation(moving_var[c], eps);
}

KERNEL normalize(const T *data, const Wide *gamma, const Wide *beta, const Wide *means,
                 const Wide *inverses, T *out, Dims dims) {
    FOR_EACH(i, dims.channels * dims.per_channel()) {
        const i64 c = i / dims.inner % dims.channels;
        out[i] =
            as<T>((as<Wide>(data[i]) - means[c]) * inverses[c] * (gamma ? gamma[c] : 1) + beta[c]);
    }
}

// `to_data` may be null.
KERNEL backward(const T *head, const T *data, const Wide *gamma, const Wide *means,
                const Wide *inverses, T *to_data, Wide *to_gamma, Wide *to_beta, Dims dims,
                int is_from_batch) {
    FOR_EACH_CHANNEL(c) {
        const auto standard = [&](i64 i) { return (as<Wide>(data[i]) - means[c]) * inverses[c]; };
        const Wide total = channel_sum(dims, c, [&](i64 i) { return as<Wide>(head[i]); });
        const Wide dot =
            channel_sum(dims, c, [&](i64 i) { return as<Wide>(head[i]) * standard(i); });
        if (threadIdx.x == 0) to_gamma[c] = dot, to_beta[c] = total;
        for (i64 k = threadIdx.x; to_data && k < dims.per_channel(); k += THREADS) {
            const i64 i = dims.place(c, k);
            const Wide shared =
                is_from_batch ? (total + standard(i) * dot) / dims.per_channel() : 0;
            to_data[i] = as<T>((as<Wide>(head[i]) - shared) * inverses[c] * (gamma ? gamma[c] : 1));
        }
    }
}
