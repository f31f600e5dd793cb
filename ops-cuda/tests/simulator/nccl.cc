// NCCL.

#include "simulator.h"

static std::vector<const void *> parts;
static std::function<void()> reduction;

extern "C" {
int ncclGetVersion(int *out) { return *out = 22105, 0; }
int ncclCommInitAll(long *out, int count, const int *) {
    for (int rank = 0; rank < count; ++rank) out[rank] = rank;
    return 0;
}
int ncclGroupStart() { return parts.clear(), 0; }
int ncclGroupEnd() { return reduction(), 0; }
// 7 is float32.
int ncclReduce(const void *part, void *out, size_t count, int type, int operation, int root,
               long rank, Stream *) {
    REQUIRE(type == 7 && operation == 0 && is_on_gpu(part, 4 * count));
    parts.push_back(part);
    if (rank == root)
        reduction = [=] {
            for (size_t i = 0; i < count; ++i) {
                double sum = 0;
                for (auto part : parts) sum += load(part, F32, i);
                store(out, F32, i, sum);
            }
        };
    return 0;
}
}
