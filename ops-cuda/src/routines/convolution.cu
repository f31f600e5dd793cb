// Convolutions of T and their two gradients, by their definitions, with sums in Wide.

// In the weight, `first` is the filter.
struct Place {
    i64 first, channel, along[3];
};

struct Array {
    i64 channels, sides[3], has_channels_last;

    DEVICE i64 pixels() const { return sides[0] * sides[1] * sides[2]; }

    DEVICE i64 offset(const Place &at) const {
        const i64 pixel = (at.along[0] * sides[1] + at.along[1]) * sides[2] + at.along[2];
        return has_channels_last ? (at.first * pixels() + pixel) * channels + at.channel
                                 : (at.first * channels + at.channel) * pixels() + pixel;
    }

    DEVICE Place place(i64 first, i64 channel, i64 pixel) const {
        const i64 row = pixel / sides[2];
        return {first, channel, {row / sides[1], row % sides[1], pixel % sides[2]}};
    }

    DEVICE Place place(i64 offset) const {
        const i64 first = offset / (channels * pixels()), rest = offset % (channels * pixels());
        return has_channels_last ? place(first, rest % channels, rest / channels)
                                 : place(first, rest / pixels(), rest % pixels());
    }
};

struct Convolution {
    Array data, weight, output;
    i64 batch, group_filters, stride[3], dilation[3], pad[3];

    // The element of the data that a weight multiplies for an output. False in the padding.
    DEVICE bool source(const Place &out, const Place &tap, Place &in) const {
        in = {out.first, tap.first / group_filters * weight.channels + tap.channel};
        for (int a = 0; a < 3; ++a) {
            in.along[a] = out.along[a] * stride[a] + tap.along[a] * dilation[a] - pad[a];
            if (in.along[a] < 0 || in.along[a] >= data.sides[a]) return false;
        }
        return true;
    }

    // The output for which a weight multiplies an element of the data. False if there is none.
    DEVICE bool target(const Place &in, const Place &tap, Place &out) const {
        out = {in.first, tap.first};
        for (int a = 0; a < 3; ++a) {
            const i64 start = in.along[a] + pad[a] - tap.along[a] * dilation[a];
            out.along[a] = start / stride[a];
            if (start < 0 || start % stride[a] || out.along[a] >= output.sides[a]) return false;
        }
        return true;
    }
};

KERNEL to_output(const T *x, const T *w, T *y, Convolution c, i64 count, int) {
    FOR_EACH(i, count) {
        const Place out = c.output.place(i);
        Wide total = 0;
        for (i64 pixel = 0; pixel < c.weight.pixels(); ++pixel) {
            Place tap = c.weight.place(out.channel, 0, pixel), in;
            if (!c.source(out, tap, in)) continue;
            for (; tap.channel < c.weight.channels; ++tap.channel, ++in.channel)
                total += as<Wide>(x[c.data.offset(in)]) * as<Wide>(w[c.weight.offset(tap)]);
        }
        y[i] = as<T>(total);
    }
}

KERNEL to_data(T *x, const T *w, const T *y, Convolution c, i64 count, int) {
    FOR_EACH(i, count) {
        const Place in = c.data.place(i);
        const i64 first_filter = in.channel / c.weight.channels * c.group_filters;
        Wide total = 0;
        for (i64 pixel = 0; pixel < c.weight.pixels(); ++pixel) {
            Place tap = c.weight.place(first_filter, in.channel % c.weight.channels, pixel), out;
            if (!c.target(in, tap, out)) continue;
            for (; tap.first < first_filter + c.group_filters; ++tap.first, ++out.channel)
                total += as<Wide>(y[c.output.offset(out)]) * as<Wide>(w[c.weight.offset(tap)]);
        }
        x[i] = as<T>(total);
    }
}

// Each weight is a line of terms, one for each pixel of the output.
KERNEL to_weight(const T *x, T *w, const T *y, Convolution c, i64 count, int lanes) {
    const i64 pixels = c.output.pixels(), length = c.batch * pixels;
    FOR_EACH_LINE {
        const Place tap = c.weight.place(line);
        Wide total = 0;
        FOR_EACH_PLACE(i) {
            Place out = c.output.place((i - start) / pixels, tap.first, (i - start) % pixels), in;
            if (c.source(out, tap, in))
                total += as<Wide>(x[c.data.offset(in)]) * as<Wide>(y[c.output.offset(out)]);
        }
        if (lanes > 1) total = across_lanes(total, lane, lanes, 1, Add());
        if (lane == 0 && line < count) w[line] = as<T>(total);
    }
}
