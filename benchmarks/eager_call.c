/* Times one small eager call from C: an addition of one element, and freeing its result. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include <mxnet/c_api.h>
#include <nnvm/c_api.h>

enum { CALLS = 100000, ROUNDS = 7 };

static void check(int status) {
  if (status != 0) {
    fprintf(stderr, "%s\n", MXGetLastError());
    exit(1);
  }
}

static double seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec + now.tv_nsec * 1e-9;
}

int main(void) {
  uint32_t size = 1;
  float one = 1, total;
  OpHandle add;
  NDArrayHandle operands[2];
  check(NNGetOpHandle("elemwise_add", &add));
  for (int i = 0; i < 2; i++) {
    check(MXNDArrayCreate(&size, 1, 1, 0, 0, &operands[i]));
    check(MXNDArraySyncCopyFromCPU(operands[i], &one, 1));
  }
  double best = 1e9;
  for (int round = 0; round < ROUNDS; round++) {
    double start = seconds();
    for (int call = 0; call < CALLS; call++) {
      int count = 0;
      NDArrayHandle *outputs = NULL;
      check(MXImperativeInvoke(add, 2, operands, &count, &outputs, 0, NULL, NULL));
      check(MXNDArrayFree(operands[0]));
      operands[0] = outputs[0];
    }
    check(MXNDArraySyncCopyToCPU(operands[0], &total, 1));
    double taken = seconds() - start;
    best = taken < best ? taken : best;
  }
  printf("%.2f us for each call\n", best / CALLS * 1e6);
  return total != 1 + CALLS * ROUNDS;
}
