// The library works in atexit handlers, and in the destructors of statics, thread-locals and keys.
#include <pthread.h>

#include <thread>

#include "client.h"

static NDArrayHandle invoke(const char *name, NDArrayHandle input, const char *key = nullptr,
                            const char *value = nullptr) {
  OpHandle op;
  NDArrayHandle *outputs = nullptr;
  int count = 0;
  OK(NNGetOpHandle(name, &op));
  OK(MXImperativeInvoke(op, !!input, &input, &count, &outputs, !!key, &key, &value));
  return outputs[0];
}

// Each call has a new size, so that nothing is prepared already.
static void work() {
  static int size = 100;
  char text[32];
  snprintf(text, sizeof text, "%d", ++size);
  NDArrayHandle doubled = invoke("_mul_scalar", invoke("_eye", nullptr, "N", text), "scalar", "2");
  NDArrayHandle trace = invoke("sum", invoke("square", invoke("linalg_inverse", doubled)));
  float expected = size / 4.f;
  CHECK(holds(trace, 1, &expected));
  int rank;
  const int *dims;
  OK(MXNDArrayGetShapeEx(doubled, &rank, &dims));
  CHECK(rank == 2 && dims[1] == size);
  OpHandle op;
  REFUSED(NNGetOpHandle("absent", &op), "no operator absent");
  invoke("linalg_potrf", invoke("negative", doubled));
  REFUSED(MXNDArrayWaitAll(), "potrf");
}

struct WorksLast {
  ~WorksLast() { work(); }
};

static void on_a_thread() {
  static thread_local WorksLast early;
  work();
  pthread_key_t key;
  OK(pthread_key_create(&key, [](void *) { work(); }) || pthread_setspecific(key, &early));
}

int main() {
  atexit([] { OK(MXNotifyShutdown()); });
  static WorksLast last;
  work();
  std::thread(on_a_thread).join();
  atexit(work);
}
