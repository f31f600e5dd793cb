// Random numbers of T from Philox4x32-10 (Salmon et al., 2011), counted by the element and the
// draw.

struct Key {
    u64 seed, draw;
};
struct Bits {
    u32 words[4];
};

DEVICE Bits philox(Key key, u64 index) {
    u32 a = index, b = index >> 32, c = key.draw, d = key.draw >> 32, low = key.seed,
        high = key.seed >> 32;
    for (int round = 0; round < 10; ++round, low += 0x9e3779b9, high += 0xbb67ae85) {
        const u64 first = (u64)a * 0xd2511f53, second = (u64)c * 0xcd9e8d57;
        a = (u32)(second >> 32) ^ b ^ low, b = second;
        c = (u32)(first >> 32) ^ d ^ high, d = first;
    }
    return {{a, b, c, d}};
}

DEVICE u64 joined(const u32 *words) { return (u64)words[0] << 32 | words[1]; }

// In [0, 1).
DEVICE f64 fraction(const u32 *words) { return (joined(words) >> 11) * (1.0 / (1ll << 53)); }

KERNEL uniform(T *out, i64 count, Key key, f64 low, f64 high) {
    FOR_EACH(i, count) {
        const T value = as<T>(low + (high - low) * fraction(philox(key, i).words));
        // Rounding can reach the bound.
        out[i] = as<f64>(value) < high ? value : as<T>(low);
    }
}

KERNEL normal(T *out, i64 count, Key key, f64 mean, f64 deviation) {
    FOR_EACH(i, count) {
        const Bits bits = philox(key, i);
        const f64 radius = sqrt(-2 * log(1 - fraction(bits.words)));
        out[i] =
            as<T>(mean + deviation * radius * cos(6.283185307179586 * fraction(bits.words + 2)));
    }
}

// 128 random bits are scaled to the range, which leaves no bias that could be measured.
KERNEL integer(T *out, i64 count, Key key, i64 low, u64 range) {
    FOR_EACH(i, count) {
        const Bits bits = philox(key, i);
        const u64 upper = joined(bits.words), rest = __umul64hi(joined(bits.words + 2), range);
        out[i] = as<T>((i64)(low + __umul64hi(upper, range) + (upper * range + rest < rest)));
    }
}

// 0 where a draw of 30 bits is below the threshold, otherwise 1.
KERNEL mask(T *out, i64 count, Key key, u64 threshold, u64) {
    FOR_EACH(four, (count + 3) / 4) {
        const Bits bits = philox(key, four);
        for (int k = 0; k < 4; ++k) {
            if (4 * four + k < count)
                out[4 * four + k] = as<T>((i32)(bits.words[k] >> 2 >= threshold));
        }
    }
}
