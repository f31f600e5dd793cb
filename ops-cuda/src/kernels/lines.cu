// Softmax and layer normalization of contiguous lines of T. `lanes` threads share each line.

KERNEL softmax(const T *data, T *out, i64 count, i64 length, int lanes, f64 factor, int is_log) {
    const auto scaled = [&](i64 i) { return multiply(as<Wide>(data[i]), (Wide)factor); };
    FOR_EACH_LINE {
        Wide top = -infinity(), total = 0;
        FOR_EACH_PLACE(i) top = larger(top, scaled(i));
        top = across_lanes(top, lane, lanes, 1, Larger());
        FOR_EACH_PLACE(i) total += exp(scaled(i) - top);
        total = across_lanes(total, lane, lanes, 1, Add());
        const Wide log_total = log(total);
        FOR_EACH_PLACE(i) {
            const Wide score = scaled(i) - top;
            out[i] = as<T>(is_log ? score - log_total : exp(score) / total);
        }
    }
}

KERNEL layer_norm(const T *data, const T *gamma, const T *beta, T *out, i64 count, i64 length,
                  int lanes, f64 eps) {
    FOR_EACH_LINE {
        Wide mean = 0, squares = 0;
        FOR_EACH_PLACE(i) mean += as<Wide>(data[i]);
        mean = across_lanes(mean, lane, lanes, 1, Add()) / length;
        FOR_EACH_PLACE(i) squares += (as<Wide>(data[i]) - mean) * (as<Wide>(data[i]) - mean);
        const Wide inverse =
            1 / sqrt(across_lanes(squares, lane, lanes, 1, Add()) / length + (Wide)eps);
        FOR_EACH_PLACE(i) {
            const Wide standard = (as<Wide>(data[i]) - mean) * inverse;
            out[i] = as<T>(standard * as<Wide>(gamma[i - start]) + as<Wide>(beta[i - start]));
        }
    }
}
