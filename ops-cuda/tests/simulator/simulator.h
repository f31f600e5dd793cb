// Stand-ins for NVIDIA's driver and libraries, written from their documentation, that compute on
// the CPU. They check our kernels' logic and our use of the interfaces as we understand them. They
// are no evidence that anything works on a GPU. Each file is one library.
//
// SIMULATOR_ARCHITECTURE   90 by default
// SIMULATOR_DRIVER         its version of CUDA, 12040 by default
// SIMULATOR_CUDNN          its version, 91002 by default
// SIMULATOR_CUDNNS_CUDA    the CUDA that cuDNN was built for, 12040 by default
// SIMULATOR_REFUSES        functions that fail, with a space after each
// SIMULATOR_FUSES          if set, kernels are compiled with fused multiply-add, as on a GPU
// SIMULATOR_COUNTS_READS   if set, kernels report their reads to the driver
// SIMULATOR_IS_IDLE        if set, source is only saved and nothing is computed

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <string>
#include <vector>

#define REQUIRE(condition)                                                                         \
    ((condition) ? (void)0 : (fprintf(stderr, "%s requires %s\n", __func__, #condition), abort()))

struct Stream;

// Runs the work, or records it if the stream is being captured. Its GPU must be the current one.
int enqueue(Stream *stream, std::function<void()> work);

// Whether the bytes lie within one allocation on a GPU.
bool is_on_gpu(const void *data, size_t bytes);

#define is_idle getenv("SIMULATOR_IS_IDLE")

inline long setting(const char *name, long otherwise) {
    return getenv(name) ? atol(getenv(name)) : otherwise;
}

inline int architecture() { return setting("SIMULATOR_ARCHITECTURE", 90); }

inline bool refuses(const std::string &function) {
    const char *names = getenv("SIMULATOR_REFUSES");
    return names && strstr(names, (function + " ").c_str());
}

#define MAY_REFUSE(status)                                                                         \
    if (refuses(__func__)) return status

enum Type { F32, F64, F16, BF16 };

inline size_t size_of(Type type) { return type == F64 ? 8 : type == F32 ? 4 : 2; }

inline double load(const void *data, Type type, long index) {
    if (type == BF16)
        return __builtin_bit_cast(float, (unsigned)((const unsigned short *)data)[index] << 16);
    if (type == F16) return ((const _Float16 *)data)[index];
    return type == F32 ? ((const float *)data)[index] : ((const double *)data)[index];
}

inline void store(void *data, Type type, long index, double value) {
    if (type == BF16)
        ((unsigned short *)data)[index] =
            (__builtin_bit_cast(unsigned, (float)value) + 0x8000) >> 16;
    else if (type == F16) ((_Float16 *)data)[index] = value;
    else if (type == F32) ((float *)data)[index] = value;
    else ((double *)data)[index] = value;
}

// Tensor cores keep 10 bits of a float32's fraction.
inline double as_tf32(double value) {
    return __builtin_bit_cast(float, __builtin_bit_cast(unsigned, (float)value) & ~0x1fffu);
}

[[gnu::optimize("O2")]] inline double dot(const double *a, const double *b, long count) {
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (long i = 0; i < count; ++i) sum += a[i] * b[i];
    return sum;
}

[[gnu::optimize("O2")]] inline void add_scaled(double *to, const double *from, double scale,
                                               long count) {
#pragma omp simd
    for (long i = 0; i < count; ++i) to[i] += scale * from[i];
}

// A scaling factor is a double for doubles, and otherwise a float.
inline double factor(const void *given, Type type) {
    return load(given, type == F64 ? F64 : F32, 0);
}
