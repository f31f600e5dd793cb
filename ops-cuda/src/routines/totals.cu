// Sums in Wide that many threads add to, and that end as T.

DEVICE void add_to(f32 *total, f32 value) { atomicAdd(total, value); }
DEVICE void add_to(f64 *total, f64 value) { atomicAdd(total, value); }
DEVICE void add_to(i64 *total, i64 value) { atomicAdd((u64 *)total, (u64)value); }

KERNEL narrow(const Wide *totals, T *out, i64 count) {
    FOR_EACH(i, count) out[i] = as<T>(totals[i]);
}
