/* The forms of inference, binding and monitoring that Python does not call. */
#include "client.h"

static const char *DATA = "data";
static const float ROW[] = {3, 1}, RESULT[] = {2, 7};

static void infer(void) {
  SymbolHandle layer = dense_layer();
  uint32_t counts[3];
  const uint32_t *ranks[3], **dims[3];
  int complete;
  OK(MXSymbolInferShape(layer, 1, &DATA, (uint32_t[]){0, 2}, (uint32_t[]){5, 3}, counts, ranks,
                        dims, counts + 1, ranks + 1, dims + 1, counts + 2, ranks + 2, dims + 2,
                        &complete));
  CHECK(complete && counts[0] == 3 && counts[1] == 1 && counts[2] == 0);
  CHECK(ranks[0][1] == 2 && dims[0][1][1] == 3 && dims[1][0][0] == 5);
  OK(MXSymbolInferShapePartial(layer, 0, NULL, (uint32_t[]){0}, NULL, counts, ranks, dims,
                               counts + 1, ranks + 1, dims + 1, counts + 2, ranks + 2, dims + 2,
                               &complete));
  CHECK(counts[0] == 3 && ranks[0][0] == 0);

  const int64_t rows = INT64_C(1) << 33, **long_dims[3];
  const int *long_ranks[3];
  size_t long_counts[3];
  __typeof__(MXSymbolInferShapeEx64) *forms[] = {MXSymbolInferShape64, MXSymbolInferShapePartial64};
  for (int i = 0; i < 2; i++) {
    OK(forms[i](layer, 1, &DATA, (int64_t[]){0, 2}, (int64_t[]){rows, 3}, long_counts, long_ranks,
                long_dims, long_counts + 1, long_ranks + 1, long_dims + 1, long_counts + 2,
                long_ranks + 2, long_dims + 2, &complete));
    CHECK(complete && long_ranks[1][0] == 2 && long_dims[1][0][0] == rows);
  }
}

static NDArrayHandle output(ExecutorHandle executor) {
  NDArrayHandle *outputs;
  uint32_t count;
  OK(MXExecutorForward(executor, 1) || MXExecutorOutputs(executor, &count, &outputs));
  CHECK(count == 1);
  return outputs[0];
}

static int device_id(NDArrayHandle array) {
  int kind, id;
  OK(MXNDArrayGetContext(array, &kind, &id));
  return id;
}

static void bind(void) {
  SymbolHandle layer = dense_layer(), optimized;
  NDArrayHandle arguments[] = {matrix(1, 2, ROW), matrix(2, 2, WEIGHT), matrix(0, 2, BIAS)};
  NDArrayHandle gradients[] = {NULL, NULL, matrix(0, 2, BIAS)}, head = matrix(1, 2, ROW);
  uint32_t requests[] = {0, 0, 3}, count;
  ExecutorHandle executor;
  OK(MXExecutorBind(layer, CPU, 0, 3, arguments, gradients, requests, 0, NULL, &executor));
  CHECK(holds(output(executor), 2, RESULT));
  OK(MXExecutorBackward(executor, 1, &head));
  CHECK(holds(gradients[2], 2, (float[]){3, 2}));

  char seen[256] = "";
  OK(MXExecutorSetMonitorCallback(executor, note_name, seen));
  CHECK(holds(output(executor), 2, RESULT) && SAME(seen, "fc_output act_output "));
  seen[0] = 0;
  OK(MXExecutorSetMonitorCallbackEX(executor, note_name, seen, true));
  CHECK(holds(output(executor), 2, RESULT));
  CHECK(SAME(seen, "data fc_data fc_weight fc_weight fc_bias fc_bias fc_output "
                   "act_input0 act_output "));

  const char **names, *group = "late";
  OK(MXExecutorGetOptimizedSymbol(executor, &optimized) || MXExecutorFree(executor));
  OK(MXSymbolListArguments(optimized, &count, &names));
  CHECK(count == 3 && SAME(names[2], "fc_bias"));

  OK(MXSymbolSetAttr(layer, "ctx_group", group));
  OK(MXExecutorBindX(layer, CPU, 0, 1, &group, (int[]){CPU}, (int[]){1}, 3, arguments, gradients,
                     requests, 0, NULL, &executor));
  CHECK(holds(output(executor), 2, RESULT) && device_id(output(executor)) == 1);
}

static void simple_bind_and_reshape(void) {
  const char *write = "write";
  NDArrayHandle *arguments, *gradients, *states;
  uint32_t count, state_count, rank, offsets[] = {0, 2};
  const uint32_t *dims;
  int no_buffers = -1;
  ExecutorHandle executor, reshaped;
  OK(MXExecutorSimpleBind(dense_layer(), CPU, 0, 0, NULL, NULL, NULL, 0, NULL, &write, 1, &DATA,
                          (uint32_t[]){2, 2}, offsets, 0, NULL, NULL, 0, NULL, NULL, 0, NULL,
                          &no_buffers, NULL, NULL, NULL, NULL, &count, &arguments, &gradients,
                          &state_count, &states, NULL, &executor));
  CHECK(count == 3 && state_count == 0 && gradients[0] != NULL);
  OK(MXNDArraySyncCopyFromCPU(arguments[0], (float[]){3, 1, 0, 0}, 4));
  OK(MXNDArraySyncCopyFromCPU(arguments[1], WEIGHT, 4));
  OK(MXNDArraySyncCopyFromCPU(arguments[2], BIAS, 2));
  CHECK(holds(output(executor), 4, (float[]){2, 7, 0, 1}));

  OK(MXExecutorReshape(0, 0, CPU, 0, 0, NULL, NULL, NULL, 1, &DATA, (uint32_t[]){1, 2}, offsets,
                       &count, &arguments, &gradients, &state_count, &states, executor, &reshaped));
  OK(MXNDArrayGetShape(output(reshaped), &rank, &dims));
  CHECK(rank == 2 && dims[0] == 1 && dims[1] == 2 && holds(output(reshaped), 2, RESULT));
}

static void compute_gradient(void) {
  NDArrayHandle x = matrix(0, 2, ROW), gradient = matrix(0, 2, ROW), *y = NULL;
  OpHandle square;
  int count = 0, former;
  OK(NNGetOpHandle("square", &square));
  OK(MXAutogradMarkVariables(1, &x, (uint32_t[]){1}, &gradient));
  OK(MXAutogradSetIsRecording(1, &former));
  OK(MXImperativeInvoke(square, 1, &x, &count, &y, 0, NULL, NULL));
  OK(MXAutogradSetIsRecording(former, &former) || MXAutogradComputeGradient(1, y));
  CHECK(holds(gradient, 2, (float[]){6, 2}));
}

int main(void) {
  infer();
  bind();
  simple_bind_and_reshape();
  compute_gradient();
}
