// Pushes functions through the C API as a C++ program would. Arrays hold one float.
#include <atomic>
#include <chrono>
#include <stdexcept>
#include <thread>

extern "C" {
int MXNDArrayGetData(void*, void**);
int MXNDArrayWaitToRead(void*);
int MXNDArraySyncCopyFromCPU(void*, const void*, size_t);
using Sync = void(void*, void*);
using Async = void(void*, void*, void*);
using Deleter = void(void*);
using PushSync = int(Sync*, void*, Deleter*, const void*, void**, int, void**, int, void*, int,
                     const char*);
using PushAsync = int(Async*, void*, Deleter*, const void*, void**, int, void**, int, void*, int,
                      const char*, bool);
PushSync MXEnginePushSync, MXEnginePushSyncND;
PushAsync MXEnginePushAsync, MXEnginePushAsyncND;
}

namespace {

struct OnComplete {
  void (*callback)(void*, void*, const std::exception*);
  void *engine, *work;
};

struct Job {
  void *from, *to;
  bool fails, waits_when_deleted;
};

const int cpu[] = {1, 0};
std::atomic<int> deleted{0};

float& value(void* array) {
  void* data;
  MXNDArrayGetData(array, &data);
  return *static_cast<float*>(data);
}

// Slow, so that a wait which ends before it is seen. A deleter may use the arrays of its function.
void drop(void* parameter) {
  auto* job = static_cast<Job*>(parameter);
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  if (job->waits_when_deleted) MXNDArrayWaitToRead(job->to);
  delete job;
  ++deleted;
}

}  // namespace

// to = from + 1, through a call that waits for `to`.
extern "C" int increment(void* from, void* to, bool nd) {
  Sync* run = [](void*, void* parameter) {
    auto* job = static_cast<Job*>(parameter);
    float next = value(job->from) + 1;
    MXNDArraySyncCopyFromCPU(job->to, &next, 1);
  };
  auto* push = nd ? MXEnginePushSyncND : MXEnginePushSync;
  return push(run, new Job{from, to, false, false}, drop, cpu, &from, 1, &to, 1, nullptr, 0, nullptr);
}

// to = from * 2, a little later and on another thread.
extern "C" int double_later(void* from, void* to, bool nd, bool fails, bool wait) {
  Async* start = [](void*, void* on_complete, void* parameter) {
    std::thread([done = *static_cast<OnComplete*>(on_complete), job = static_cast<Job*>(parameter)] {
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
      value(job->to) = value(job->from) * 2;
      std::runtime_error error("the link is down");
      done.callback(done.engine, done.work, job->fails ? &error : nullptr);
    }).detach();
  };
  auto* push = nd ? MXEnginePushAsyncND : MXEnginePushAsync;
  auto* job = new Job{from, to, fails, !fails};
  return push(start, job, drop, cpu, &from, 1, &to, 1, nullptr, 0, "later", wait);
}

extern "C" int deleted_count() { return deleted; }

extern "C" float peek(void* array) { return value(array); }
