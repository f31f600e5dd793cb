// What all of our CUDA source starts with. It includes no header, so NVRTC alone compiles it.

typedef float f32;
typedef double f64;
typedef signed char i8;
typedef unsigned char u8;
typedef unsigned short u16;
typedef int i32;
typedef unsigned u32;
typedef long long i64;
typedef unsigned long long u64;
struct f16 {
    u16 bits;
};
struct bf16 {
    u16 bits;
};
struct boolean {
    u8 bits;
};

#define DEVICE __device__ __forceinline__
#define KERNEL extern "C" __global__ void
#define FOR_EACH(i, count)                                                                         \
    for (i64 i = (i64)blockIdx.x * blockDim.x + threadIdx.x; i < (count);                          \
         i += (i64)gridDim.x * blockDim.x)

constexpr int THREADS = 256;
constexpr i64 I64_MAX = 0x7fffffffffffffff;

template <class A, class B> constexpr bool same = false;
template <class A> constexpr bool same<A, A> = true;
template <class T> constexpr bool is_real = same<T, f32> || same<T, f64>;

DEVICE f32 infinity() { return __uint_as_float(0x7f800000); }

// Converts as the CPU does: to a whole number by way of a saturated i64, with NaN as 0.
template <class To, class From> DEVICE To as(From x) {
    if constexpr (same<To, From>) {
        return x;
    } else if constexpr (same<From, f16>) {
        f32 wide;
        asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
        return as<To>(wide);
    } else if constexpr (same<From, bf16>) {
        return as<To>(__uint_as_float((u32)x.bits << 16));
    } else if constexpr (same<From, boolean>) {
        return as<To>((i32)(x.bits != 0));
    } else if constexpr (same<To, f16>) {
        f32 wide = (f32)x;
        u16 bits;
        asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(wide));
        return f16{bits};
    } else if constexpr (same<To, bf16>) {
        u32 bits = __float_as_uint((f32)x);
        return bf16{(u16)(x != x ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16)};
    } else if constexpr (same<To, boolean>) {
        return boolean{(u8)(x != 0)};
    } else if constexpr (is_real<From> && !is_real<To>) {
        const From limit = (From)I64_MAX;
        return (To)(x != x ? 0 : x >= limit ? I64_MAX : x <= -limit ? -I64_MAX - 1 : (i64)x);
    } else {
        return (To)x;
    }
}

// The compiler may fuse `a * b` with a sum in one place and not in another, and then the difference
// of two equal products is not 0. This product is always rounded, as the CPU's is.
DEVICE f32 multiply(f32 a, f32 b) { return __fmul_rn(a, b); }
DEVICE f64 multiply(f64 a, f64 b) { return __dmul_rn(a, b); }

// NaN if either is.
template <class T> DEVICE T larger(T a, T b) { return a > b || a != a ? a : b; }
template <class T> DEVICE T smaller(T a, T b) { return a < b || a != a ? a : b; }
template <class T> DEVICE T sigmoid(T x) { return 1 / (1 + exp(-x)); }

// Where the elements of a selection lie in two arrays. The innermost axis is first.
struct Walk {
    i64 rank, dims[8], steps[2][8];

    template <class Index> DEVICE void locate_as(Index index, i64 &first, i64 &second) const {
        first = second = 0;
#pragma unroll
        for (int axis = 0; axis < 8; ++axis) {
            if (axis >= rank) break;
            Index rest = axis + 1 < rank ? index / (Index)dims[axis] : 0;
            i64 place = index - rest * (Index)dims[axis];
            first += place * steps[0][axis];
            second += place * steps[1][axis];
            index = rest;
        }
    }

    // Dividing in 64 bits is several times slower.
    DEVICE void locate(i64 index, i64 count, i64 &first, i64 &second) const {
        if (count >> 32) locate_as((u64)index, first, second);
        else locate_as((u32)index, first, second);
    }
};

// Combines the values of `lanes` threads that lie `step` apart, and gives each of them the result.
// All threads of the block must call it. `lanes` is a power of two.
template <class A, class Combine>
DEVICE A across_lanes(A value, int lane, int lanes, int step, Combine combine) {
    __shared__ A values[THREADS];
    const int own = threadIdx.x;
    values[own] = value;
    __syncthreads();
    for (int half = lanes / 2; half > 0; half /= 2) {
        if (lane < half) values[own] = combine(values[own], values[own + half * step]);
        __syncthreads();
    }
    value = values[own - lane * step];
    __syncthreads();
    return value;
}

struct Add {
    template <class A> DEVICE A operator()(A a, A b) const { return a + b; }
};

struct Larger {
    template <class A> DEVICE A operator()(A a, A b) const { return larger(a, b); }
};

// For `count` lines of `length` places, each shared by `lanes` threads. A group of threads past the
// last line gets an empty one, since all threads must reach each barrier.
#define FOR_EACH_LINE                                                                              \
    const int lane = threadIdx.x % lanes, groups = THREADS / lanes;                                \
    for (i64 first = (i64)blockIdx.x * groups; first < count; first += (i64)gridDim.x * groups)    \
        if (const i64 line = first + threadIdx.x / lanes, start = line * length,                   \
            end = line < count ? start + length : 0;                                               \
            true)
#define FOR_EACH_PLACE(i) for (i64 i = start + lane; i < end; i += lanes)

// The host raises it at its next wait.
struct Fault {
    volatile i64 kind, value, limit;

    DEVICE void raise(i64 new_kind, i64 new_value, i64 new_limit) {
        value = new_value;
        limit = new_limit;
        __threadfence_system();
        kind = new_kind;
    }
};
enum {
    BAD_INDEX = 1,
    BAD_LENGTH,
    REGION_NOT_FINITE,
    BAD_IMAGE,
    NEGATIVE_REGION,
    TOO_MANY_SAMPLES,
    BAD_DATA_LENGTH,
    BAD_LABEL_LENGTH,
    BAD_LABEL,
};
