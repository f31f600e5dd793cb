/* A key-value store as Perl and C++ use it. */
#include "client.h"

static void note_key(int key, NDArrayHandle pushed, NDArrayHandle stored, void *context) {
  *(int *)context = key;
  OK(MXNDArrayFree(pushed) || MXNDArrayFree(stored));
}

int main(void) {
  int worker, server, scheduler, seen = -1;
  OK(MXKVStoreIsWorkerNode(&worker) || MXKVStoreIsServerNode(&server));
  OK(MXKVStoreIsSchedulerNode(&scheduler));
  CHECK(worker && !server && !scheduler);

  KVStoreHandle store;
  const char *keys[] = {"weight", "bias"};
  NDArrayHandle values[] = {matrix(2, 2, WEIGHT), matrix(0, 2, BIAS)};
  OK(MXKVStoreCreate("local", &store) || MXKVStoreSetBarrierBeforeExit(store, 1));
  OK(MXKVStoreInitEx(store, 2, keys, values) || MXKVStoreSetUpdater(store, note_key, &seen));
  for (int key = 1; key >= 0; key--) {
    OK(MXKVStorePushEx(store, 1, keys + key, values + key, 0));
    CHECK(seen == key);
  }
  OK(MXKVStoreFree(store));
}
