/* The predict API. The argument is a file to save parameters in. */
#include <mxnet/c_predict_api.h>

#include "client.h"

static const char *DATA = "data", *json;
static const uint32_t OFFSETS[] = {0, 2}, ONE_ROW[] = {1, 2};
static char bytes[1024];
static int size;

static void save(const char *path, int dtype) {
  const char *names[] = {"arg:fc_weight", "arg:fc_bias"};
  NDArrayHandle arrays[2];
  OK(MXNDArrayCreateEx((uint32_t[]){2, 2}, 2, CPU, 0, 0, dtype, &arrays[0]));
  OK(MXNDArrayCreateEx((uint32_t[]){2}, 1, CPU, 0, 0, dtype, &arrays[1]));
  OK(MXNDArraySyncCopyFromNDArray(arrays[0], matrix(2, 2, WEIGHT), -1));
  OK(MXNDArraySyncCopyFromNDArray(arrays[1], matrix(0, 2, BIAS), -1));
  OK(MXNDArraySave(path, 2, arrays, names));
  FILE *file = fopen(path, "rb");
  size = fread(bytes, 1, sizeof bytes, file);
  fclose(file);
}

/* Whether the predictor gives `expected` for the row (1, 3), run in steps. */
static bool predicts(PredictorHandle predictor, uint32_t index, const float expected[2]) {
  float result[2];
  OK(MXPredSetInput(predictor, "data", (float[]){1, 3}, 2));
  for (int step = 0, left = 1; left != 0; step++) OK(MXPredPartialForward(predictor, step, &left));
  OK(MXPredGetOutput(predictor, index, result, 2));
  return result[0] == expected[0] && result[1] == expected[1];
}

static void float32(void) {
  PredictorHandle first, second;
  char seen[64] = "";
  uint32_t *dims, *other, rank;
  OK(MXPredCreate(json, bytes, size, CPU, 0, 1, &DATA, OFFSETS, (uint32_t[]){7, 2}, &first));
  OK(MXPredReshape(1, &DATA, OFFSETS, ONE_ROW, first, &second));
  OK(MXPredGetOutputShape(first, 0, &dims, &rank) || MXPredGetOutputShape(second, 0, &other, &rank));
  CHECK(rank == 2 && dims[0] == 7 && dims[1] == 2 && other[0] == 1);
  OK(MXPredFree(first));

  /* A name that the symbol lacks is passed over, and an input that was saved starts with its value. */
  const char *inputs[] = {"data", "softmax_label", "fc_bias"};
  OK(MXPredCreate(json, bytes, size, CPU, 0, 3, inputs, (uint32_t[]){0, 2, 3, 4},
                  (uint32_t[]){1, 2, 1, 2}, &first));
  CHECK(predicts(first, 0, (float[]){0, 3}));
  OK(MXPredSetMonitorCallback(second, note_name, seen, false));
  CHECK(predicts(second, 0, (float[]){0, 3}) && SAME(seen, "fc_output act_output "));

  const char *nodes[] = {"act", "fc", "missing"};
  int dtypes[] = {-1, -1};
  OK(MXPredCreatePartialOut(json, bytes, size, CPU, 0, 1, &DATA, OFFSETS, ONE_ROW, 2, nodes, &first));
  CHECK(predicts(first, 0, (float[]){0, 3}) && predicts(first, 1, (float[]){-2, 3}));
  OK(MXPredGetOutputType(first, 1, dtypes));
  CHECK(dtypes[0] == FLOAT32 && dtypes[1] == -1);

  float result[3];
  REFUSED(MXPredGetOutput(first, 2, result, 2), "no output 2");
  REFUSED(MXPredGetOutput(first, 0, result, 3), "has 3 elements");
  REFUSED(MXPredSetInput(first, "date", WEIGHT, 2), "no input 'date'");
  REFUSED(MXPredSetInput(first, "data", WEIGHT, 4), "data: the buffer has 4 elements");
  REFUSED(MXPredReshape(1, &DATA, OFFSETS, (uint32_t[]){1, 5}, first, &second), "'fc'");
  REFUSED(MXPredReshape(1, nodes + 2, OFFSETS, ONE_ROW, first, &second), "no input 'missing'");
  REFUSED(MXPredCreate(json, bytes, size - 1, CPU, 0, 1, &DATA, OFFSETS, ONE_ROW, &first),
          "the parameters");
  REFUSED(
      MXPredCreatePartialOut(json, bytes, size, CPU, 0, 1, &DATA, OFFSETS, ONE_ROW, 3, nodes, &first),
      "missing_output");
}

static void float64(void) {
  PredictorHandle predictor;
  double row[] = {1, 3};
  REFUSED(MXPredCreate(json, bytes, size, CPU, 0, 1, &DATA, OFFSETS, ONE_ROW, &predictor), "float64");
  OK(MXPredCreateEx(json, bytes, size, CPU, 0, 1, &DATA, OFFSETS, ONE_ROW, 1, &DATA,
                    (int[]){FLOAT64}, &predictor));
  OK(MXPredSetInput(predictor, "data", (float *)row, 2) || MXPredForward(predictor));
  OK(MXPredGetOutput(predictor, 0, (float *)row, 2));
  CHECK(row[0] == 0 && row[1] == 3);

  NDListHandle list;
  const char *name;
  const float *values;
  const uint32_t *dims;
  uint32_t count, rank;
  OK(MXNDListCreate(bytes, size, &list, &count));
  OK(MXNDListGet(list, 0, &name, &values, &dims, &rank));
  CHECK(count == 2 && SAME(name, "arg:fc_weight") && rank == 2 && dims[1] == 2);
  CHECK(memcmp(values, WEIGHT, sizeof WEIGHT) == 0);
  REFUSED(MXNDListGet(list, 2, &name, &values, &dims, &rank), "no array 2");
  OK(MXNDListFree(list));
}

int main(int count, char **arguments) {
  CHECK(count == 2);
  OK(MXSymbolSaveToJSON(dense_layer(), &json));
  save(arguments[1], FLOAT32);
  float32();
  save(arguments[1], FLOAT64);
  float64();
}
