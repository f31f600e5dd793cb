// Stand-ins for NVIDIA's driver and libraries, written from their documentation, that compute on
// the CPU. They check our kernels' logic and our use of the interfaces as we understand them. They
// are no evidence that anything works on a GPU.

#include <cstdio>
#include <cstdlib>
#include <functional>
#include <vector>

#define REQUIRE(condition)                                                                         \
    ((condition) ? (void)0 : (fprintf(stderr, "%s requires %s\n", __func__, #condition), abort()))

struct Stream;

// Runs the work, or records it if the stream is being captured. Its GPU must be the current one.
int enqueue(Stream *stream, std::function<void()> work);

// Whether the bytes lie within one allocation on a GPU.
bool is_on_gpu(const void *data, size_t bytes);

// With SIMULATOR_IS_IDLE set, source is only saved and nothing is computed.
extern const bool is_idle;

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

// A scaling factor is a double for doubles, and otherwise a float.
inline double factor(const void *given, Type type) {
    return load(given, type == F64 ? F64 : F32, 0);
}
