// cuDNN.

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "simulator.h"

typedef std::array<long, 5> Five;

// Spatial axes that it lacks are in front of the others, with length 1.
struct Tensor {
    Type type;
    int rank;
    Five dims, strides;

    long count() const { return dims[0] * dims[1] * dims[2] * dims[3] * dims[4]; }
    Five place(long i) const {
        Five at;
        for (int axis = 4; axis >= 0; --axis) at[axis] = i % dims[axis], i /= dims[axis];
        return at;
    }
    long offset(const Five &at) const {
        long sum = 0;
        for (int axis = 0; axis < 5; ++axis) {
            if (at[axis] < 0 || at[axis] >= dims[axis]) return -1;
            sum += at[axis] * strides[axis];
        }
        return sum;
    }
};

struct Window {
    Five kernel, pad, stride, dilation;
    int groups = 1, mode, math;
};
struct Network {
    int cell, directions, features, size, layers;
    Type type;
    int math;
};
struct Sequences {
    int steps, batch, width;
};
struct Ranked {
    int algorithm, status;
    float time;
    size_t memory;
    int determinism, math, reserved[3];
};

constexpr int NOT_SUPPORTED = 3000, FMA_MATH = 3;
constexpr size_t WORKSPACE = 700;

static Type type_of(int code) { return code == 9 ? BF16 : (REQUIRE(code <= 2), Type(code)); }

static bool lacks(Type type) { return type == BF16 && architecture() < 80; }

// On a GPU a misaligned address ends all use of the context.
static void require_aligned(std::initializer_list<const void *> arrays) {
    for (const void *data : arrays) REQUIRE((size_t)data % 16 == 0);
}

static double operand(const void *data, Type type, long index, int math) {
    const double value = load(data, type, index);
    return type == F32 && math != FMA_MATH && architecture() >= 80 ? as_tf32(value) : value;
}

static Five widened(const int *values, int count, int leading, long otherwise) {
    Five all;
    all.fill(otherwise);
    for (int i = 0; i < count; ++i) all[i < leading ? i : 5 - count + i] = values[i];
    return all;
}

static Five under(const Window &w, Five at, const Five &tap) {
    for (int axis = 2; axis < 5; ++axis)
        at[axis] = at[axis] * w.stride[axis] - w.pad[axis] + tap[axis] * w.dilation[axis];
    return at;
}

static void check_output(const Window &w, const Tensor &x, const Five &kernel, const Tensor &y) {
    REQUIRE(x.rank >= 4 && x.rank == y.rank && x.type == y.type && x.dims[0] == y.dims[0]);
    for (int a = 2; a < 5; ++a)
        REQUIRE(y.dims[a] ==
                1 + (x.dims[a] + 2 * w.pad[a] - (kernel[a] - 1) * w.dilation[a] - 1) / w.stride[a]);
}

// Computes one of the data, the weight and the output from the other two.
static int convolve(Stream **handle, int unknown, std::array<Tensor, 3> of,
                    std::array<void *, 3> data, Window w, int algorithm, void *workspace,
                    size_t bytes, void *alpha, void *beta) {
    check_output(w, of[0], of[1].dims, of[2]);
    REQUIRE(of[0].dims[1] == of[1].dims[1] * w.groups && of[1].dims[0] == of[2].dims[1] &&
            algorithm == 0);
    REQUIRE(bytes >= WORKSPACE && is_on_gpu(workspace, bytes) && factor(alpha, of[0].type) == 1 &&
            factor(beta, of[0].type) == 0);
    require_aligned({data[0], data[1], data[2]});
    if (refuses("cudnnConvolution")) return NOT_SUPPORTED;
    return enqueue(*handle, [=] {
        std::vector<double> values[3];
        for (int i = 0; i < 3; ++i) {
            values[i].resize(of[i].count());
            for (size_t k = 0; i != unknown && k < values[i].size(); ++k)
                values[i][k] = operand(data[i], of[i].type, k, w.math);
        }
        const long taps = of[1].strides[0], filters = of[1].dims[0] / w.groups;
        const long area = taps / of[1].dims[1], pixels = of[2].count() / of[2].dims[1];
        // For each weight of a filter, the place of the element that it multiplies, and that
        // element.
        std::vector<long> places(taps);
        std::vector<double> patch(taps);
        Tensor windows = of[2];
        windows.dims[1] = w.groups;
        for (long i = 0; i < pixels * w.groups; ++i) {
            Five out = windows.place(i);
            const long group = std::exchange(out[1], 0);
            for (long k = 0; k < area; ++k) {
                const Five tap = of[1].place(k);
                const long in = of[0].offset(under(w, out, tap)), weight = of[1].offset(tap);
                for (long c = 0; c < of[1].dims[1]; ++c)
                    places[weight + c * of[1].strides[1]] =
                        in < 0 ? -1 : in + (group * of[1].dims[1] + c) * of[0].strides[1];
            }
            for (long k = 0; k < taps; ++k)
                patch[k] = unknown == 0 || places[k] < 0 ? 0 : values[0][places[k]];
            for (out[1] = group * filters; out[1] < (group + 1) * filters; ++out[1]) {
                double &y = values[2][of[2].offset(out)], *filter = &values[1][out[1] * taps];
                if (unknown == 0) add_scaled(patch.data(), filter, y, taps);
                else if (unknown == 1) add_scaled(filter, patch.data(), y, taps);
                else y = dot(filter, patch.data(), taps);
            }
            for (long k = 0; unknown == 0 && k < taps; ++k)
                if (places[k] >= 0) values[0][places[k]] += patch[k];
        }
        for (size_t i = 0; i < values[unknown].size(); ++i)
            store(data[unknown], of[unknown].type, i, values[unknown][i]);
    });
}

// Only the last of its algorithms can be used. In each pass, 5 is one of Fourier's or Winograd's.
static int rank_algorithms(const Tensor *any, int *found, Ranked *out) {
    const int status = lacks(any->type) || refuses("algorithms") ? NOT_SUPPORTED : 0;
    out[0] = {3, NOT_SUPPORTED}, out[1] = {5}, out[2] = {1}, out[3] = {0, status};
    return *found = 4, 0;
}

template <class Visit> static void for_channel(const Tensor &of, long channel, Visit visit) {
    Tensor one = of;
    one.dims[1] = 1;
    for (long i = 0; i < one.count(); ++i)
        visit(one.offset(one.place(i)) + channel * of.strides[1]);
}

// The weights of one gate, followed by its bias, in elements. That is not MXNet's order.
static long weight_offset(const Network &n, int sweep, int part, long *columns) {
    const int gates = n.cell == 2 ? 4 : n.cell == 3 ? 3 : 1;
    long offset = 0;
    for (int i = 0;; ++i) {
        *columns = i % (2 * gates) >= gates         ? n.size
                   : i / (2 * gates) < n.directions ? n.features
                                                    : n.directions * n.size;
        if (i == sweep * 2 * gates + part) return offset;
        offset += n.size * (*columns + 1);
    }
}

#define DESCRIPTOR(Name, Struct)                                                                   \
    int cudnnCreate##Name##Descriptor(Struct **out) { return *out = new Struct{}, 0; }             \
    int cudnnDestroy##Name##Descriptor(Struct *given) { return delete given, 0; }
#define CHOOSING(Pass)                                                                             \
    int cudnnFindConvolution##Pass##Algorithm(void *, Tensor *any, void *, void *, void *, int,    \
                                              int *found, Ranked *out) {                           \
        return rank_algorithms(any, found, out);                                                   \
    }                                                                                              \
    int cudnnGetConvolution##Pass##Algorithm_v7(void *, Tensor *any, void *, void *, void *, int,  \
                                                int *found, Ranked *out) {                         \
        return rank_algorithms(any, found, out);                                                   \
    }                                                                                              \
    int cudnnGetConvolution##Pass##WorkspaceSize(void *, void *, void *, void *, void *,           \
                                                 int algorithm, size_t *out) {                     \
        return *out = algorithm == 1 ? 1ul << 40 : WORKSPACE, 0;                                   \
    }

extern "C" {
DESCRIPTOR(Tensor, Tensor)
DESCRIPTOR(Filter, Tensor)
DESCRIPTOR(Convolution, Window)
DESCRIPTOR(Pooling, Window)
DESCRIPTOR(Dropout, int)
DESCRIPTOR(RNN, Network)
DESCRIPTOR(RNNData, Sequences)
CHOOSING(Forward)
CHOOSING(BackwardData)
CHOOSING(BackwardFilter)

size_t cudnnGetVersion() { return setting("SIMULATOR_CUDNN", 91002); }
size_t cudnnGetCudartVersion() { return setting("SIMULATOR_CUDNNS_CUDA", 12040); }
const char *cudnnGetErrorString(int) { return "CUDNN_STATUS_NOT_SUPPORTED"; }
int cudnnCreate(Stream ***out) {
    MAY_REFUSE(NOT_SUPPORTED);
    return *out = new Stream *, 0;
}
int cudnnSetStream(Stream **handle, Stream *stream) { return *handle = stream, 0; }

int cudnnSetTensorNdDescriptor(Tensor *tensor, int type, int rank, const int *dims,
                               const int *strides) {
    MAY_REFUSE(NOT_SUPPORTED);
    return REQUIRE(rank >= 3),
           *tensor = {type_of(type), rank, widened(dims, rank, 2, 1), widened(strides, rank, 2, 0)},
           0;
}

int cudnnSetFilterNdDescriptor(Tensor *filter, int type, int has_channels_last, int rank,
                               const int *dims) {
    *filter = {type_of(type), rank, widened(dims, rank, 2, 1)};
    long step = 1;
    for (int axis : has_channels_last ? Five{1, 4, 3, 2, 0} : Five{4, 3, 2, 1, 0})
        filter->strides[axis] = step, step *= filter->dims[axis];
    return 0;
}

int cudnnSetConvolutionNdDescriptor(Window *w, int rank, const int *pad, const int *stride,
                                    const int *dilation, int is_correlation, int) {
    return REQUIRE(is_correlation),
           *w = {{},
                 widened(pad, rank, 0, 0),
                 widened(stride, rank, 0, 1),
                 widened(dilation, rank, 0, 1)},
           0;
}
int cudnnSetConvolutionGroupCount(Window *w, int groups) { return w->groups = groups, 0; }
int cudnnSetConvolutionMathType(Window *w, int math) { return w->math = math, 0; }

int cudnnConvolutionForward(Stream **handle, void *alpha, Tensor *of_x, void *x, Tensor *of_w,
                            void *w, Window *window, int algorithm, void *workspace, size_t bytes,
                            void *beta, Tensor *of_y, void *y) {
    return convolve(handle, 2, {*of_x, *of_w, *of_y}, {x, w, y}, *window, algorithm, workspace,
                    bytes, alpha, beta);
}
int cudnnConvolutionBackwardData(Stream **handle, void *alpha, Tensor *of_w, void *w, Tensor *of_y,
                                 void *y, Window *window, int algorithm, void *workspace,
                                 size_t bytes, void *beta, Tensor *of_x, void *x) {
    return convolve(handle, 0, {*of_x, *of_w, *of_y}, {x, w, y}, *window, algorithm, workspace,
                    bytes, alpha, beta);
}
int cudnnConvolutionBackwardFilter(Stream **handle, void *alpha, Tensor *of_x, void *x,
                                   Tensor *of_y, void *y, Window *window, int algorithm,
                                   void *workspace, size_t bytes, void *beta, Tensor *of_w,
                                   void *w) {
    return convolve(handle, 1, {*of_x, *of_w, *of_y}, {x, w, y}, *window, algorithm, workspace,
                    bytes, alpha, beta);
}

int cudnnSetPoolingNdDescriptor(Window *w, int mode, int, int rank, const int *kernel,
                                const int *pad, const int *stride) {
    return *w = {widened(kernel, rank, 0, 1),
                 widened(pad, rank, 0, 0),
                 widened(stride, rank, 0, 1),
                 {1, 1, 1, 1, 1},
                 1,
                 mode},
           0;
}

// The modes are the maximum, and the average with and without the padding.
int cudnnPoolingForward(Stream **handle, Window *window, void *, Tensor *of_x, void *x, void *,
                        Tensor *of_y, void *y) {
    MAY_REFUSE(NOT_SUPPORTED);
    require_aligned({x, y});
    check_output(*window, *of_x, window->kernel, *of_y);
    return enqueue(*handle, [=, w = *window, X = *of_x, Y = *of_y] {
        const Tensor taps{X.type, 5, w.kernel};
        for (long i = 0; i < Y.count(); ++i) {
            double sum = 0, top = -INFINITY, count = 0;
            for (long k = 0; k < taps.count(); ++k) {
                const long place = X.offset(under(w, Y.place(i), taps.place(k)));
                if (place >= 0)
                    sum += load(x, X.type, place), top = std::max(top, load(x, X.type, place)),
                                                   ++count;
            }
            store(y, Y.type, Y.offset(Y.place(i)),
                  w.mode == 0 ? top : sum / (w.mode == 1 ? taps.count() : count));
        }
    });
}

int cudnnBatchNormalizationForwardTraining(Stream **handle, int is_spatial, void *, void *,
                                           Tensor *of_x, void *x, Tensor *, void *y,
                                           Tensor *of_each, void *gamma, void *beta, double,
                                           void *running, void *, double eps, void *means,
                                           void *inverses) {
    MAY_REFUSE(NOT_SUPPORTED);
    require_aligned({x, y, gamma, beta});
    REQUIRE(is_spatial && !running && of_each->count() == of_x->dims[1] &&
            (of_each->type == F64) == (of_x->type == F64));
    return enqueue(*handle, [=, X = *of_x, each = of_each->type] {
        for (long c = 0, count = X.count() / X.dims[1]; c < X.dims[1]; ++c) {
            double mean = 0, variance = 0;
            for_channel(X, c, [&](long i) { mean += load(x, X.type, i) / count; });
            for_channel(X, c,
                        [&](long i) { variance += pow(load(x, X.type, i) - mean, 2) / count; });
            const double inverse = 1 / sqrt(variance + eps);
            store(means, each, c, mean), store(inverses, each, c, inverse);
            for_channel(X, c, [&](long i) {
                store(y, X.type, i,
                      (load(x, X.type, i) - mean) * inverse * load(gamma, each, c) +
                          load(beta, each, c));
            });
        }
    });
}

int cudnnBatchNormalizationBackward(Stream **handle, int, void *, void *, void *, void *,
                                    Tensor *of_x, void *x, Tensor *, void *dy, Tensor *, void *dx,
                                    Tensor *of_each, void *gamma, void *to_gamma, void *to_beta,
                                    double, void *means, void *inverses) {
    MAY_REFUSE(NOT_SUPPORTED);
    require_aligned({x, dy, dx, gamma});
    return enqueue(*handle, [=, X = *of_x, each = of_each->type] {
        for (long c = 0, count = X.count() / X.dims[1]; c < X.dims[1]; ++c) {
            const auto standard = [&](long i) {
                return (load(x, X.type, i) - load(means, each, c)) * load(inverses, each, c);
            };
            double total = 0, dot = 0, scale = load(gamma, each, c) * load(inverses, each, c);
            for_channel(X, c, [&](long i) {
                total += load(dy, X.type, i), dot += load(dy, X.type, i) * standard(i);
            });
            store(to_gamma, each, c, dot), store(to_beta, each, c, total);
            for_channel(X, c, [&](long i) {
                store(dx, X.type, i,
                      scale * (load(dy, X.type, i) - (total + standard(i) * dot) / count));
            });
        }
    });
}

int cudnnSetDropoutDescriptor() { return 0; }
int cudnnSetRNNDescriptor_v8(Network *n, int, int cell, int biases, int is_bidirectional, int,
                             int type, int, int math, int features, int size, int projected,
                             int layers) {
    if (type == F16 && math == FMA_MATH) return NOT_SUPPORTED;
    return REQUIRE(biases == 2 && projected == size),
           *n = {cell, 1 + is_bidirectional, features, size, layers, type_of(type), math}, 0;
}
int cudnnSetRNNDataDescriptor(Sequences *s, int, int, int steps, int batch, int width) {
    return *s = {steps, batch, width}, 0;
}
int cudnnGetRNNTempSpaceSizes(void *, void *, int, void *, size_t *workspace, size_t *reserve) {
    return *workspace = WORKSPACE, *reserve = 0, 0;
}
int cudnnGetRNNWeightSpaceSize(void *, Network *n, size_t *out) {
    long columns;
    return *out = weight_offset(*n, n->layers * n->directions, 0, &columns) * size_of(n->type), 0;
}
int cudnnGetRNNWeightParams(void *, Network *n, int sweep, size_t, char *space, int part, void *,
                            char **matrix, void *, char **bias) {
    long columns;
    *matrix = space + weight_offset(*n, sweep, part, &columns) * size_of(n->type);
    return *bias = *matrix + n->size * columns * size_of(n->type), 0;
}

int cudnnRNNForward(Stream **handle, Network *network, int, const int *lengths, Sequences *of_x,
                    void *x, Sequences *, void *y, Tensor *, void *hx, void *hy, Tensor *, void *cx,
                    void *cy, size_t, void *weights) {
    MAY_REFUSE(NOT_SUPPORTED);
    require_aligned({x, y, hx, hy, cx, cy, weights});
    return enqueue(*handle, [=, n = *network, s = *of_x] {
        const auto sigmoid = [](double x) { return 1 / (1 + exp(-x)); };
        const int gates = n.cell == 2 ? 4 : n.cell == 3 ? 3 : 1, width = n.directions * n.size;
        for (int b = 0; b < s.batch; ++b) {
            REQUIRE(lengths[b] == s.steps);
            std::vector<std::vector<double>> data(s.steps),
                next(s.steps, std::vector<double>(width));
            for (int t = 0; t < s.steps; ++t)
                for (int k = 0; k < s.width; ++k)
                    data[t].push_back(load(x, n.type, (t * s.batch + b) * s.width + k));
            for (int sweep = 0; sweep < n.layers * n.directions; ++sweep) {
                const int first = (sweep * s.batch + b) * n.size, is_back = sweep % n.directions;
                std::vector<double> h, c;
                for (int u = 0; u < n.size; ++u)
                    h.push_back(load(hx, n.type, first + u)),
                        c.push_back(cx ? load(cx, n.type, first + u) : 0);
                for (int step = 0; step < s.steps; ++step) {
                    const int t = is_back ? s.steps - 1 - step : step;
                    for (int u = 0; u < n.size; ++u) {
                        const auto linear = [&](int part) {
                            long columns, start = weight_offset(n, sweep, part, &columns);
                            double sum = load(weights, n.type, start + n.size * columns + u);
                            for (int k = 0; k < columns; ++k)
                                sum += operand(weights, n.type, start + u * columns + k, n.math) *
                                       (part < gates ? data[t] : h)[k];
                            return sum;
                        };
                        const auto gate = [&](int part) {
                            return linear(part) + linear(gates + part);
                        };
                        double &out = next[t][is_back * n.size + u];
                        if (n.cell == 2)
                            out = sigmoid(gate(3)) * tanh(c[u] = sigmoid(gate(1)) * c[u] +
                                                                 sigmoid(gate(0)) * tanh(gate(2)));
                        else if (n.cell == 3)
                            out = (1 - sigmoid(gate(1))) *
                                      tanh(linear(2) + sigmoid(gate(0)) * linear(5)) +
                                  sigmoid(gate(1)) * h[u];
                        else out = n.cell == 1 ? tanh(gate(0)) : std::max(gate(0), 0.0);
                    }
                    std::copy_n(&next[t][is_back * n.size], n.size, h.begin());
                }
                for (int u = 0; u < n.size; ++u) {
                    if (hy) store(hy, n.type, first + u, h[u]);
                    if (cy) store(cy, n.type, first + u, c[u]);
                }
                if (is_back == n.directions - 1) data = next;
            }
            for (int i = 0; i < s.steps * width; ++i)
                store(y, n.type, (i / width * s.batch + b) * width + i % width,
                      data[i / width][i % width]);
        }
    });
}
}
