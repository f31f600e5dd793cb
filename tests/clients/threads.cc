// One cached operator, and the predictors of one model, serve several threads at once.
#include <mxnet/c_predict_api.h>

#include <thread>
#include <vector>

#include "client.h"

const int THREADS = 4, ROUNDS = 200;

template <class Work>
static void on_each_thread(Work work) {
  std::vector<std::thread> threads;
  for (int i = 0; i < THREADS; i++) threads.emplace_back(work, i);
  for (auto &thread : threads) thread.join();
}

int main(int, char **arguments) {
  SymbolHandle layer = dense_layer();
  NDArrayHandle parameters[] = {matrix(2, 2, WEIGHT), matrix(0, 2, BIAS)};
  const char *keys[] = {"data_indices", "param_indices"}, *values[] = {"[0]", "[1, 2]"};
  CachedOpHandle op;
  OK(MXCreateCachedOpEX(layer, 2, keys, values, &op, true));
  on_each_thread([&](int thread) {
    for (int round = 0; round < ROUNDS; round++) {
      // The number of rows changes, so threads make and look up plans at the same time.
      const uint32_t rows = 1 + (thread + round) % 8;
      std::vector<float> data, expected;
      for (uint32_t row = 0; row < rows; row++) {
        data.insert(data.end(), {float(round + thread), float(thread)});
        expected.insert(expected.end(), {float(round), 2.f * (round + thread) + 1});
      }
      NDArrayHandle inputs[] = {matrix(rows, 2, data.data()), parameters[0], parameters[1]};
      NDArrayHandle *outputs = nullptr;
      int count = 0;
      OK(MXInvokeCachedOp(op, 3, inputs, &count, &outputs));
      CHECK(count == 1 && holds(outputs[0], 2 * rows, expected.data()));
      OK(MXNDArrayFree(outputs[0]) || MXNDArrayFree(inputs[0]));
    }
  });
  OK(MXFreeCachedOp(op));

  const char *names[] = {"arg:fc_weight", "arg:fc_bias"}, *input = "data", *json;
  char bytes[1024];
  OK(MXNDArraySave(arguments[1], 2, parameters, names));
  const int size = fread(bytes, 1, sizeof bytes, fopen(arguments[1], "rb"));
  const uint32_t offsets[] = {0, 2}, dims[] = {1, 2};
  PredictorHandle predictors[THREADS];
  OK(MXSymbolSaveToJSON(layer, &json));
  OK(MXPredCreateMultiThread(json, bytes, size, CPU, 0, 1, &input, offsets, dims, THREADS,
                             predictors));
  on_each_thread([&](int thread) {
    for (int round = 0; round < ROUNDS; round++) {
      float row[] = {float(round + thread), float(thread)}, result[2];
      OK(MXPredSetInput(predictors[thread], "data", row, 2));
      OK(MXPredForward(predictors[thread]));
      OK(MXPredGetOutput(predictors[thread], 0, result, 2));
      CHECK(result[0] == round && result[1] == 2 * row[0] + 1);
    }
    OK(MXPredFree(predictors[thread]));
  });
}
