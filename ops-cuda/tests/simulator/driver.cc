// The driver: two GPUs whose memory is the host's, and whose threads are fibers.

#include <dlfcn.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <cstring>
#include <map>
#include <mutex>
#include <set>

#define IN_DRIVER
#include "cuda_on_cpu.h"
#include "simulator.h"

Dim threadIdx, blockIdx, blockDim, gridDim;

typedef std::vector<std::function<void()>> Graph;
struct Context {
    size_t used;
};
struct Stream {
    Context *context;
    Graph *captured;
    bool is_invalidated;
};

constexpr size_t CAPACITY = 8ul << 30, PAGE = 4096;
constexpr int INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NOT_FOUND = 500, CAPTURE_INVALIDATED = 901;
static Context contexts[2];
static thread_local Context *current;
static std::recursive_mutex lock;
static std::map<const char *, size_t> blocks;
static long bytes_to_host;

int enqueue(Stream *stream, std::function<void()> work) {
    std::lock_guard held(lock);
    REQUIRE(stream->context == current);
    // As after a call that is not allowed during a capture.
    if (stream->captured && refuses("capture") && !stream->captured->empty())
        return stream->is_invalidated = true, CAPTURE_INVALIDATED;
    if (stream->captured) stream->captured->push_back(work);
    else if (!is_idle) work();
    return 0;
}

bool is_on_gpu(const void *data, size_t bytes) {
    std::lock_guard held(lock);
    auto after = blocks.upper_bound((const char *)data);
    return after != blocks.begin() &&
           (--after, (const char *)data + bytes <= after->first + after->second);
}

static struct Fiber {
    void *place[5];
    bool has_begun, is_done;
} fibers[1024], scheduler, *running;
static std::function<void()> thread_body;

[[gnu::noinline]] static void leap(Fiber *to) { __builtin_longjmp(to->place, 1); }
[[gnu::noinline]] static void hop(Fiber *from, Fiber *to) {
    if (!__builtin_setjmp(from->place)) leap(to);
}

extern "C" void __syncthreads() {
    REQUIRE(running);
    hop(running, &scheduler);
}

static void fiber_main() {
    for (;;) thread_body(), running->is_done = true, hop(running, &scheduler);
}

static void enter_thread(unsigned thread) {
    threadIdx = {thread % blockDim.x, thread / blockDim.x % blockDim.y,
                 thread / blockDim.x / blockDim.y};
}

// Runs a thread up to its next barrier, and says whether it has ended.
[[gnu::noinline]] static bool resume(unsigned thread) {
    enter_thread(thread);
    running = &fibers[thread];
    running->is_done = false;
    if (running->has_begun) {
        hop(&scheduler, running);
    } else if (!__builtin_setjmp(scheduler.place)) {
        static ucontext_t start;
        getcontext(&start);
        start.uc_stack = {malloc(64 << 10), 0, 64 << 10};
        makecontext(&start, fiber_main, 0);
        running->has_begun = true;
        setcontext(&start);
    }
    const bool is_done = running->is_done;
    running = nullptr;
    return is_done;
}

// Every thread must reach each barrier that the first one does.
static void run_block(unsigned threads) {
    if (resume(0)) {
        for (unsigned thread = 1; thread < threads; ++thread) enter_thread(thread), thread_body();
        return;
    }
    for (bool is_done = false;; is_done = resume(0)) {
        for (unsigned thread = 1; thread < threads; ++thread) REQUIRE(resume(thread) == is_done);
        if (is_done) return;
    }
}

constexpr size_t SECTOR = 32, WARP = 32;
static long bytes_read, sectors_read;
// In one block: how often each thread has made each read, and what each warp's read has fetched.
static std::map<std::pair<unsigned, void *>, long> turns;
static std::set<std::tuple<unsigned, void *, long, size_t>> fetched;

// Only large arrays count, since small ones stay in the cache.
[[gnu::always_inline]] static inline void note_read(const char *data, size_t bytes) {
    if (!is_on_gpu(data, bytes) || (--blocks.upper_bound(data))->second < 1 << 15) return;
    void *instruction = __builtin_return_address(0);
    const long turn = turns[{threadIdx.x, instruction}]++;
    bytes_read += bytes;
    sectors_read +=
        fetched.insert({threadIdx.x / WARP, instruction, turn, (size_t)data / SECTOR}).second;
}

static int copy(void *to, const void *from, size_t bytes, Stream *stream, bool to_gpu,
                bool from_gpu) {
    REQUIRE(is_on_gpu(to, bytes) == to_gpu && is_on_gpu(from, bytes) == from_gpu);
    REQUIRE((char *)to + bytes <= from || (char *)from + bytes <= to);
    REQUIRE(!stream->captured || (to_gpu && from_gpu));
    if (!to_gpu) bytes_to_host += bytes;
    return enqueue(stream, [=] { memcpy(to, from, bytes); });
}

extern "C" {
long simulator_bytes_to_host() { return bytes_to_host; }

// Of the sectors that warps have fetched, the share that their threads have read.
double simulator_read_efficiency() { return (double)bytes_read / (SECTOR * sectors_read); }

#define READ(bytes)                                                                                \
    void __asan_load##bytes##_noabort(const char *data) { note_read(data, bytes); }
READ(1)
READ(2)
READ(4)
READ(8)
READ(16)
void __asan_loadN_noabort(const char *data, size_t bytes) { note_read(data, bytes); }

int cuInit(unsigned) { return 0; }
int cuDriverGetVersion(int *out) { return *out = setting("SIMULATOR_DRIVER", 12040), 0; }
int cuGetErrorString(int, const char **out) { return *out = "simulated", 0; }
int cuDeviceGetCount(int *out) { return *out = 2, 0; }
int cuDeviceGet(int *out, int id) { return *out = id, 0; }
int cuDeviceGetName(char *out, int, int) { return strcpy(out, "a simulation"), 0; }
// 16 is the number of processors, and 75 and 76 are the two parts of the architecture.
int cuDeviceGetAttribute(int *out, int attribute, int) {
    return *out = attribute == 16   ? 2
                  : attribute == 75 ? architecture() / 10
                                    : architecture() % 10,
           0;
}
int cuDevicePrimaryCtxRetain(Context **out, int id) { return *out = &contexts[id], 0; }
int cuCtxSetCurrent(Context *context) { return current = context, 0; }

int cuMemGetInfo_v2(size_t *free, size_t *total) {
    return *free = CAPACITY - current->used, *total = CAPACITY, 0;
}
int cuMemHostAlloc(void **out, size_t bytes, unsigned) {
    return REQUIRE(current), posix_memalign(out, PAGE, bytes);
}
int cuMemFreeHost(void *data) { return free(data), 0; }

// A block starts as NaN, and ends at a page that cannot be touched.
int cuMemAlloc_v2(char **out, size_t bytes) {
    std::lock_guard held(lock);
    REQUIRE(bytes > 0 && bytes % 256 == 0);
    if (bytes > CAPACITY - current->used) return OUT_OF_MEMORY;
    const size_t mapped = (bytes + PAGE - 1) / PAGE * PAGE;
    char *start = (char *)mmap(0, mapped + PAGE, PROT_READ | PROT_WRITE,
                               MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    mprotect(start + mapped, PAGE, PROT_NONE);
    blocks[ *out = start + mapped - bytes] = bytes;
    if (!is_idle && bytes < 1 << 24) memset(*out, 0xff, bytes);
    return current->used += bytes, 0;
}

int cuMemFree_v2(char *data) {
    std::lock_guard held(lock);
    const size_t bytes = blocks.at(data), skipped = (size_t)data % PAGE;
    munmap(data - skipped, skipped + bytes + PAGE);
    return blocks.erase(data), current->used -= bytes, 0;
}

int cuMemcpyHtoDAsync_v2(void *to, void *from, size_t bytes, Stream *on) {
    return copy(to, from, bytes, on, true, false);
}
int cuMemcpyDtoHAsync_v2(void *to, void *from, size_t bytes, Stream *on) {
    return copy(to, from, bytes, on, false, true);
}
int cuMemcpyDtoDAsync_v2(void *to, void *from, size_t bytes, Stream *on) {
    return copy(to, from, bytes, on, true, true);
}
int cuMemcpyPeerAsync(void *to, Context *, void *from, Context *, size_t bytes, Stream *on) {
    return copy(to, from, bytes, on, true, true);
}

int cuMemsetD8Async(void *to, unsigned char value, size_t count, Stream *stream) {
    REQUIRE(is_on_gpu(to, count));
    return enqueue(stream, [=] { memset(to, value, count); });
}

int cuMemsetD32Async(unsigned *to, unsigned value, size_t count, Stream *stream) {
    REQUIRE(is_on_gpu(to, 4 * count));
    return enqueue(stream, [=] { std::fill_n(to, count, value); });
}

int cuStreamCreate(Stream **out, unsigned) { return *out = new Stream{current}, 0; }
int cuStreamDestroy_v2(Stream *stream) { return delete stream, 0; }
int cuStreamSynchronize(Stream *stream) { return REQUIRE(!stream->captured), 0; }
int cuStreamWaitEvent(Stream *, void *, unsigned) { return 0; }
int cuEventCreate(Context **out, unsigned) { return *out = current, 0; }
int cuEventRecord(Context *event, Stream *stream) { return REQUIRE(event == stream->context), 0; }
int cuEventQuery(void *) { return 0; }
int cuEventSynchronize(void *) { return 0; }
int cuEventDestroy_v2(void *) { return 0; }

int cuStreamBeginCapture_v2(Stream *stream, int) {
    MAY_REFUSE(INVALID_VALUE);
    return stream->captured = new Graph, 0;
}
int cuStreamEndCapture(Stream *stream, Graph **out) {
    if (stream->is_invalidated) return CAPTURE_INVALIDATED;
    return *out = stream->captured, stream->captured = nullptr, 0;
}
int cuGraphInstantiateWithFlags(Graph **out, Graph *graph, size_t) {
    MAY_REFUSE(INVALID_VALUE);
    return *out = new Graph(*graph), 0;
}
int cuGraphDestroy(Graph *graph) { return delete graph, 0; }
int cuGraphExecDestroy(Graph *graph) { return delete graph, 0; }
int cuGraphLaunch(Graph *graph, Stream *stream) {
    return enqueue(stream, [=] {
        for (auto &work : *graph) work();
    });
}

// The compiler's "machine code" is the path of a library.
int cuModuleLoadData(void **out, const char *path) {
    return (*out = is_idle ? current : dlopen(path, RTLD_NOW)) ? 0 : INVALID_VALUE;
}
int cuModuleUnload(void *) { return 0; }
int cuFuncSetAttribute(void *, int, int) { return 0; }
int cuModuleGetFunction(void **out, void *module, const char *name) {
    return (*out = is_idle ? module : dlsym(module, (std::string("described_") + name).c_str()))
               ? 0
               : NOT_FOUND;
}

int cuLaunchKernel(Kernel *kernel, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                   unsigned bz, unsigned, Stream *stream, char **arguments, void **) {
    if (!gx || !gy || !gz || gy > 65535 || gz > 65535 || !(bx * by * bz) || bx * by * bz > 1024)
        return INVALID_VALUE;
    if (is_idle) return 0;
    std::vector<std::vector<char>> values;
    for (int i = 0; kernel->sizes[i]; ++i)
        values.emplace_back(arguments[i], arguments[i] + kernel->sizes[i]);
    return enqueue(stream, [=]() mutable {
        std::vector<void *> addresses;
        for (auto &value : values) addresses.push_back(value.data());
        thread_body = [&] { kernel->call(addresses.data()); };
        gridDim = {gx, gy, gz}, blockDim = {bx, by, bz};
        for (size_t i = 0; i < (size_t)gx * gy * gz; ++i) {
            blockIdx = {unsigned(i % gx), unsigned(i / gx % gy), unsigned(i / gx / gy)};
            turns.clear(), fetched.clear();
            run_block(bx * by * bz);
        }
    });
}
}
