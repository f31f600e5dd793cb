// Small jobs on whole arrays of T.

KERNEL count_up(T *out, i64 count, f64 start, f64 step, i64 repeat) {
    FOR_EACH(i, count) {
        const i64 steps = i / repeat;
        if constexpr (is_real<Wide>) out[i] = as<T>(start + multiply((f64)steps, step));
        else out[i] = as<T>((i64)((u64)as<i64>(step) * steps + as<i64>(start)));
    }
}

KERNEL lower_unless_finite(const T *data, i64 count, f32 *verdict) {
    FOR_EACH(i, count) {
        if (as<Wide>(data[i]) * 0 != 0) *verdict = 0;
    }
}
