/* The Deep Java Library calls MXOptimizeForBackend with the 17 arguments of MXNet 1.7. */
#include "client.h"

/* The last eleven stand for whatever lies on the caller's stack. */
typedef int OldOptimize(SymbolHandle, const char *, int, SymbolHandle *, uint32_t, NDArrayHandle *,
                        uint32_t, NDArrayHandle *, uint32_t, const char **, const char **, int *,
                        void *, void *, int *, void *, void *, long, long, long, long, long, long,
                        long, long, long, long, long);

static int optimize(SymbolHandle symbol, const char *backend, uint32_t count, SymbolHandle *out) {
  OldOptimize *volatile old = (OldOptimize *)(void (*)(void))MXOptimizeForBackend;
  NDArrayHandle arrays[3] = {0};
  int counts[2] = {0};
  void *lists[4] = {0};
  const long junk = -7;
  return old(symbol, backend, CPU, out, count, arrays, 0, NULL, 0, NULL, NULL, counts, lists,
             lists + 1, counts + 1, lists + 2, lists + 3, junk, junk, junk, junk, junk, junk, junk,
             junk, junk, junk, junk);
}

static char *json_of(SymbolHandle symbol) {
  const char *json;
  OK(MXSymbolSaveToJSON(symbol, &json));
  return strdup(json);
}

/* With all of its arguments, the function still heeds shapes, and writes each result. */
static void current_call(SymbolHandle symbol) {
  const char *names[] = {"data", "fc_weight", "not_in_the_symbol", "nor_this"};
  int64_t dims[] = {4, 2, 2, 2, 1, 1};
  const uint32_t offsets[] = {0, 2, 4, 5, 6};
  int counts[] = {-1, -1};
  NDArrayHandle *arrays[2];
  char **new_names[2];
  SymbolHandle out;
#define CALL(backend)                                                                         \
  MXOptimizeForBackend(symbol, backend, CPU, &out, 0, NULL, 0, NULL, 0, NULL, NULL, 4, names, \
                       dims, offsets, 0, NULL, NULL, 0, NULL, NULL, false, counts, arrays,    \
                       new_names, counts + 1, arrays + 1, new_names + 1)
  OK(CALL("MKLDNN"));
  CHECK(counts[0] == 0 && counts[1] == 0);
  REFUSED(CALL("test"), "'test'");
  dims[3] = 3;
  REFUSED(CALL("MKLDNN"), "fc");
}

int main(void) {
  SymbolHandle layer = dense_layer(), out;
  OK(optimize(layer, "MKLDNN", 0, &out));
  CHECK(strstr(json_of(out), "_sg_mkldnn_fully_connected"));
  OK(optimize(layer, "test", 0, &out));
  CHECK(out != layer && SAME(json_of(out), json_of(layer)));
  REFUSED(optimize(layer, "MKLDNN", 3, &out), "MXNet 1.7");
  current_call(layer);
}
