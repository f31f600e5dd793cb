// ROIAlign of T. A thread has one bin of one channel of one region.

// As on the CPU, a region that needs more along an axis is an error.
constexpr i64 MOST_SAMPLES = 1 << 22;

// The two pixels around a sample. One of no weight is not read, and so cannot spread NaN.
struct Between {
    i64 low;
    Wide weights[2];

    // A sample up to one pixel outside the data reads its edge, and one further out reads zero.
    DEVICE Between(Wide place, i64 length) : low(0), weights{0, 0} {
        if (!(place >= -1 && place <= (Wide)length)) return;
        place = smaller<Wide>(larger<Wide>(place, 0), length - 1);
        low = smaller<i64>(place, length - 1);
        weights[1] = low + 1 < length ? place - low : 0, weights[0] = 1 - weights[1];
    }
};

// The samples of one bin along one axis. Only those from `first` to `past` can touch the data.
struct Samples {
    Wide start, length;
    i64 count, first, past;

    DEVICE Wide place(i64 sample) const {
        return start + multiply((Wide)(sample + 0.5), length) / (Wide)count;
    }
};

struct Align {
    i64 images, channels, sides[2], bins[2], ratio, is_position_sensitive, is_aligned;
    f64 scale;
    Fault *fault;

    DEVICE bool refuse(i64 kind, i64 value, i64 limit) const {
        fault->raise(kind, value, limit);
        return false;
    }

    DEVICE bool sample(const T *region, i64 row, int axis, i64 bin, Samples &s) const {
        const Wide shift = is_aligned ? 0.5 : 0;
        const Wide low = multiply(as<Wide>(region[2 - axis]), (Wide)scale) - shift;
        const Wide high = multiply(as<Wide>(region[4 - axis]), (Wide)scale) - shift;
        if (is_aligned && !(low <= high)) return refuse(NEGATIVE_REGION, row, 0);
        s.length = (is_aligned ? high - low : fmax(high - low, (Wide)1)) / (Wide)bins[axis];
        s.start = low + multiply((Wide)bin, s.length);
        s.count = ratio > 0 ? ratio : larger<i64>(as<i64>(ceil(s.length)), 1);
        if (s.count > MOST_SAMPLES / bins[axis]) return refuse(TOO_MANY_SAMPLES, row, MOST_SAMPLES);
        s.first = 0, s.past = s.count;
        if (ratio <= 0 && s.count > 1) {
            // The margin is wider than the rounding of a place.
            const Wide spacing = s.length / (Wide)s.count;
            s.first = larger<i64>(as<i64>((-5 - s.start) / spacing), 0);
            s.past = smaller<i64>(as<i64>((sides[axis] + 5 - s.start) / spacing), s.count);
        }
        return true;
    }

    // Calls `visit` with each place in the data that element `i` of the output reads, and its
    // weight.
    template <class Visit> DEVICE void for_each_tap(const T *rois, i64 i, Visit visit) const {
        const i64 points = bins[0] * bins[1], bin = i % points, row = i / points / channels;
        const T *region = rois + 5 * row;
        if (as<Wide>(region[0]) <= -1) return;
        for (int k = 0; k < 5; ++k) {
            if (as<Wide>(region[k]) * 0 != 0) return fault->raise(REGION_NOT_FINITE, row, 0);
        }
        const i64 image = as<i64>(region[0]);
        if (image >= images) return fault->raise(BAD_IMAGE, image, images);
        Samples down, across;
        if (!sample(region, row, 0, bin / bins[1], down)) return;
        if (!sample(region, row, 1, bin % bins[1], across)) return;
        const i64 channel = image * channels + i / points % channels;
        const i64 plane = is_position_sensitive ? channel * points + bin : channel;
        const Wide share = 1 / ((Wide)down.count * (Wide)across.count);
        for (i64 j = down.first; j < down.past; ++j) {
            const Between y(down.place(j), sides[0]);
            for (i64 k = across.first; k < across.past; ++k) {
                const Between x(across.place(k), sides[1]);
#pragma unroll
                for (int corner = 0; corner < 4; ++corner) {
                    const Wide weight = y.weights[corner / 2] * x.weights[corner % 2];
                    const i64 line = plane * sides[0] + y.low + corner / 2;
                    if (weight != 0) visit(line * sides[1] + x.low + corner % 2, weight * share);
                }
            }
        }
    }
};

KERNEL forward(const T *data, const T *rois, T *out, Align align, i64 count) {
    FOR_EACH(i, count) {
        Wide total = 0;
        align.for_each_tap(
            rois, i, [&](i64 place, Wide weight) { total += as<Wide>(data[place]) * weight; });
        out[i] = as<T>(total);
    }
}

KERNEL backward(const T *head, const T *rois, Wide *totals, Align align, i64 count) {
    FOR_EACH(i, count) {
        const Wide own = as<Wide>(head[i]);
        align.for_each_tap(rois, i,
                           [&](i64 place, Wide weight) { add_to(totals + place, own * weight); });
    }
}
