// Copies between two regular selections, in words of several sizes.

struct alignas(16) Bytes16 {
    u64 halves[2];
};

template <class Word> DEVICE void copy(const Word *from, Word *to, const Walk &walk, i64 count) {
    FOR_EACH(i, count) {
        i64 source, target;
        walk.locate(i, count, source, target);
        to[target] = from[source];
    }
}

KERNEL copy_1(const u8 *from, u8 *to, Walk walk, i64 count) { copy(from, to, walk, count); }
KERNEL copy_2(const u16 *from, u16 *to, Walk walk, i64 count) { copy(from, to, walk, count); }
KERNEL copy_4(const u32 *from, u32 *to, Walk walk, i64 count) { copy(from, to, walk, count); }
KERNEL copy_8(const u64 *from, u64 *to, Walk walk, i64 count) { copy(from, to, walk, count); }
KERNEL copy_16(const Bytes16 *from, Bytes16 *to, Walk walk, i64 count) {
    copy(from, to, walk, count);
}
