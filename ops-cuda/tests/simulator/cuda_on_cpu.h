// What CUDA source needs to compile as C++. It includes nothing, so that a kernel compiles quickly.

typedef decltype(sizeof 0) size_t;
struct Dim {
    unsigned x, y, z;
};

// A kernel as the driver calls it. `sizes` has those of the parameters, and then 0.
struct Kernel {
    void (*call)(void **arguments);
    const size_t *sizes;
};

extern "C" {
extern Dim threadIdx, blockIdx, blockDim, gridDim;
void __syncthreads();
}

#ifndef IN_DRIVER
#define __global__
#define __device__
#define __forceinline__ inline
#define __shared__ static

template <size_t... places> struct Places {
    template <auto kernel, class... Parameters> static constexpr Kernel describe() {
        return {[](void **arguments) { kernel(*(Parameters *)arguments[places]...); },
                sizes<Parameters...>};
    }
    template <class... Parameters> static constexpr size_t sizes[] = {sizeof(Parameters)..., 0};
};

template <auto kernel, class... Parameters> constexpr Kernel describe(void (*)(Parameters...)) {
    return Places<__integer_pack(sizeof...(Parameters))...>::template describe<kernel,
                                                                               Parameters...>();
}

inline void __threadfence_system() {}
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }
inline long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
    return (unsigned __int128)a * b >> 64;
}
template <class T> T atomicAdd(T *total, T value) { return (*total += value) - value; }
template <class T> void atomicMax(T *top, T value) { *top = value > *top ? value : *top; }
template <class T> T rounded(T value) {
    const volatile T stored = value;
    return stored;
}
inline float __fmul_rn(float a, float b) { return rounded(a * b); }
inline double __dmul_rn(double a, double b) { return rounded(a * b); }

#define UNARY(name)                                                                                \
    inline float name(float x) { return __builtin_##name##f(x); }                                  \
    inline double name(double x) { return __builtin_##name(x); }
#define BINARY(name)                                                                               \
    inline float name(float x, float y) { return __builtin_##name##f(x, y); }                      \
    inline double name(double x, double y) { return __builtin_##name(x, y); }
namespace maths {
UNARY(fabs)
UNARY(floor)
UNARY(ceil)
UNARY(trunc)
UNARY(round)
UNARY(rint)
UNARY(sqrt)
UNARY(cbrt)
UNARY(exp)
UNARY(expm1)
UNARY(log)
UNARY(log1p)
UNARY(log2)
UNARY(log10)
UNARY(sin)
UNARY(cos)
UNARY(tan)
UNARY(asin)
UNARY(acos)
UNARY(atan)
UNARY(sinh)
UNARY(cosh)
UNARY(tanh)
UNARY(asinh)
UNARY(acosh)
UNARY(atanh)
UNARY(erf)
UNARY(tgamma)
UNARY(lgamma)
BINARY(pow)
BINARY(fmod)
BINARY(atan2)
BINARY(hypot)
BINARY(fmin)
BINARY(fmax)

template <class T> T erfinv(T y) {
    if (!(fabs(y) < 1)) return fabs(y) == 1 ? y / T(0) : __builtin_nan("");
    double x = 0;
    for (double step = 4; step > 1e-18; step /= 2) x += erf(x) < y ? step : -step;
    return x;
}
} // namespace maths
using namespace maths;
#endif
