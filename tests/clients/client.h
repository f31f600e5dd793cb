/* What the client programs share. Each one exits at its first failed check. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <mxnet/c_api.h>
#include <nnvm/c_api.h>

enum { CPU = 1, FLOAT32 = 0, FLOAT64 = 1 };

static inline void check(bool holds, const char *claim, const char *file, int line) {
  if (!holds) {
    fprintf(stderr, "%s:%d: not so: %s\nlast error: %s\n", file, line, claim, MXGetLastError());
    exit(1);
  }
}

#define CHECK(claim) check(claim, #claim, __FILE__, __LINE__)
#define OK(call) CHECK((call) == 0)
#define REFUSED(call, cause) CHECK((call) == -1 && strstr(MXGetLastError(), cause))
#define SAME(text, other) (strcmp(text, other) == 0)

/* A vector if there are no rows. */
static inline NDArrayHandle matrix(uint32_t rows, uint32_t columns, const float *values) {
  uint32_t dims[] = {rows, columns};
  NDArrayHandle array;
  OK(MXNDArrayCreate(dims + !rows, 2 - !rows, CPU, 0, 0, &array));
  OK(MXNDArraySyncCopyFromCPU(array, values, (rows + !rows) * columns));
  return array;
}

static inline bool holds(NDArrayHandle array, size_t size, const float *expected) {
  float values[64];
  OK(MXNDArraySyncCopyToCPU(array, values, size));
  for (size_t i = 0; i < size; i++) {
    if (values[i] != expected[i]) return false;
  }
  return true;
}

static inline SymbolHandle variable(const char *name) {
  SymbolHandle symbol;
  OK(MXSymbolCreateVariable(name, &symbol));
  return symbol;
}

/* A node with one given input, and one attribute unless `key` is null. */
static inline SymbolHandle node(const char *op, const char *name, SymbolHandle input,
                                const char *key, const char *value) {
  OpHandle handle;
  SymbolHandle symbol;
  OK(NNGetOpHandle(op, &handle));
  OK(MXSymbolCreateAtomicSymbol(handle, key != NULL, &key, &value, &symbol));
  OK(MXSymbolCompose(symbol, name, 1, NULL, &input));
  return symbol;
}

/* relu(data * fc_weight' + fc_bias), with two outputs for each row. */
static inline SymbolHandle dense_layer(void) {
  SymbolHandle fc = node("FullyConnected", "fc", variable("data"), "num_hidden", "2");
  return node("Activation", "act", fc, "act_type", "relu");
}

/* With these the layer gives relu(x - y) and relu(2x + 1) for a row (x, y). */
static const float WEIGHT[] = {1, -1, 2, 0};
static const float BIAS[] = {0, 1};

/* Appends each name that it is shown, and a space, to the text in `context`. */
static inline void note_name(const char *name, NDArrayHandle array, void *context) {
  strcat(strcat((char *)context, name), " ");
  OK(MXNDArrayFree(array));
}
