// What `sort.cu` sorts: by the key, and then by the index.

struct alignas(16) Entry {
    i64 key, index;
};

DEVICE i64 key_of(i64 x) { return x; }
DEVICE i64 key_of(f64 x) {
    const i64 bits = __double_as_longlong(x == 0 ? 0.0 : x);
    return x != x ? I64_MAX : bits < 0 ? bits ^ I64_MAX : bits;
}
