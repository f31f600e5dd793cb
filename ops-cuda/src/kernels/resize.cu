// Resizes planes of T by a linear map along each axis.

constexpr i64 EDGES = 0, CORNERS = 1, AVERAGES = 2;

// The old pixels that a new one reads. All but the first have one weight.
struct Window {
    i64 begin, end;
    Wide first, others;

    DEVICE Wide weight(i64 pixel) const { return pixel == begin ? first : others; }
};

struct Axis {
    i64 from, to, kind;

    DEVICE Window window(i64 index) const {
        if (kind == AVERAGES) {
            const i64 begin = index * from / to, end = ((index + 1) * from + to - 1) / to;
            return {begin, end, 1 / (Wide)(end - begin), 1 / (Wide)(end - begin)};
        }
        // Places are in float32 for every type, as on the CPU.
        const i64 inset = kind == CORNERS;
        const f32 step = to > 1 ? (f32)(from - inset) / (f32)(to - inset) : 0;
        const f64 shift = inset ? 0 : 0.5;
        const Wide place = (f32)(multiply((f64)step, index + shift) - shift);
        if (place < 0) return {0, 1, 1, 0};
        if (place >= (Wide)(from - 1)) return {from - 1, from, 1, 0};
        const i64 low = place;
        const Wide fraction = place - low;
        // A pixel of no weight is not read, and so cannot spread NaN.
        return {low, low + 1 + (fraction != 0), 1 - fraction, fraction};
    }

    // The first new pixel whose window ends after an old one, or with `by_begin`, begins after it.
    DEVICE i64 first_after(i64 pixel, bool by_begin) const {
        i64 low = 0;
        for (i64 high = to; low < high;) {
            const i64 middle = (low + high) / 2;
            const Window own = window(middle);
            if ((by_begin ? own.begin : own.end) > pixel) high = middle;
            else low = middle + 1;
        }
        return low;
    }
};

KERNEL forward(const T *data, T *out, Axis down, Axis across, i64 count) {
    FOR_EACH(i, count) {
        const i64 row = i / across.to, plane = row / down.to;
        const Window rows = down.window(row % down.to), columns = across.window(i % across.to);
        Wide total = 0;
        for (i64 y = rows.begin; y < rows.end; ++y) {
            Wide line = 0;
            for (i64 x = columns.begin; x < columns.end; ++x)
                line +=
                    as<Wide>(data[(plane * down.from + y) * across.from + x]) * columns.weight(x);
            total += line * rows.weight(y);
        }
        out[i] = as<T>(total);
    }
}

// Each old pixel gathers from the new ones that read it, so the order of the sums is fixed.
KERNEL backward(const T *head, T *out, Axis down, Axis across, i64 count) {
    FOR_EACH(i, count) {
        const i64 x = i % across.from, y = i / across.from % down.from;
        const i64 plane = i / across.from / down.from, bottom = down.first_after(y, true);
        const i64 left = across.first_after(x, false), right = across.first_after(x, true);
        Wide total = 0;
        for (i64 row = down.first_after(y, false); row < bottom; ++row) {
            Wide line = 0;
            for (i64 column = left; column < right; ++column)
                line += as<Wide>(head[(plane * down.to + row) * across.to + column]) *
                        across.window(column).weight(x);
            total += line * down.window(row).weight(y);
        }
        out[i] = as<T>(total);
    }
}
