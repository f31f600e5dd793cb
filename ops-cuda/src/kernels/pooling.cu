// Pooling of T as [planes, depth, height, width, lanes].

constexpr i64 MAX = 0, AVERAGE = 1;

struct Axis {
    i64 input, output, kernel, stride, pad;

    DEVICE i64 begin(i64 window) const {
        return smaller(larger<i64>(window * stride - pad, 0), input);
    }
    DEVICE i64 end(i64 window) const {
        return smaller(larger<i64>(window * stride + kernel - pad, 0), input);
    }
    // The windows that cover an element.
    DEVICE i64 first(i64 place) const {
        return place + pad < kernel ? 0 : (place + pad - kernel) / stride + 1;
    }
    DEVICE i64 past(i64 place) const { return smaller((place + pad) / stride + 1, output); }
    DEVICE i64 counted(i64 window, bool counts_pad) const {
        return counts_pad ? smaller(larger<i64>(input + 2 * pad - window * stride, 0), kernel)
                          : end(window) - begin(window);
    }
};

struct Pooling {
    Axis z, y, x;
    i64 planes, lanes, kind, counts_pad;

    DEVICE Wide divisor(i64 k, i64 j, i64 i) const {
        if (kind != AVERAGE) return 1;
        return larger<i64>(
            z.counted(k, counts_pad) * y.counted(j, counts_pad) * x.counted(i, counts_pad), 1);
    }
};

struct Place {
    i64 plane, z, y, x, lane;

    DEVICE Place(i64 index, i64 depth, i64 height, i64 width, i64 lanes) {
        lane = index % lanes, index /= lanes;
        x = index % width, index /= width;
        y = index % height, index /= height;
        z = index % depth, plane = index / depth;
    }
};

// Writes the result, or else the place of each window's first NaN or first maximum.
KERNEL pool(const T *data, T *out, i64 *winners, Pooling p, i64 count) {
    FOR_EACH(index, count) {
        const Place at(index, p.z.output, p.y.output, p.x.output, p.lanes);
        Wide total = 0, best = same<Wide, f32> ? -3.4028234663852886e38 : -1.7976931348623157e308;
        i64 winner = -1;
        for (i64 k = p.z.begin(at.z); k < p.z.end(at.z); ++k)
            for (i64 j = p.y.begin(at.y); j < p.y.end(at.y); ++j)
                for (i64 i = p.x.begin(at.x); i < p.x.end(at.x); ++i) {
                    const i64 place =
                        (((at.plane * p.z.input + k) * p.y.input + j) * p.x.input + i) * p.lanes +
                        at.lane;
                    const Wide value = as<Wide>(data[place]);
                    total += value;
                    if (winner < 0 || value > best || (value != value && best == best))
                        best = value, winner = place;
                }
        if (winners) winners[index] = winner;
        else out[index] = as<T>(p.kind == MAX ? best : total / p.divisor(at.z, at.y, at.x));
    }
}

KERNEL backward(const T *head, const i64 *winners, T *out, Pooling p, i64 count) {
    FOR_EACH(index, count) {
        const Place at(index, p.z.input, p.y.input, p.x.input, p.lanes);
        Wide total = 0;
        for (i64 k = p.z.first(at.z); k < p.z.past(at.z); ++k)
            for (i64 j = p.y.first(at.y); j < p.y.past(at.y); ++j)
                for (i64 i = p.x.first(at.x); i < p.x.past(at.x); ++i) {
                    const i64 window =
                        (((at.plane * p.z.output + k) * p.y.output + j) * p.x.output + i) *
                            p.lanes +
                        at.lane;
                    if (!winners || winners[window] == index)
                        total += as<Wide>(head[window]) / p.divisor(k, j, i);
                }
        out[index] = as<T>(total);
    }
}
