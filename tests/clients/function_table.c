/* The legacy function table. */
#include "client.h"

/* Checks how many arrays and scalars the function takes, and its mask. */
static FunctionHandle function(const char *name, uint32_t arrays, uint32_t scalars, int mask) {
  FunctionHandle found;
  uint32_t counts[3], count;
  int own_mask;
  const char *own_name, *doc, **names, **types, **docs;
  OK(MXGetFunction(name, &found));
  OK(MXFuncDescribe(found, &counts[0], &counts[1], &counts[2], &own_mask));
  CHECK(counts[0] == arrays && counts[1] == scalars && counts[2] == 1 && own_mask == mask);
  OK(MXFuncGetInfo(found, &own_name, &doc, &count, &names, &types, &docs, NULL));
  CHECK(SAME(own_name, name) && count == arrays + scalars);
  CHECK(arrays == 0 || strncmp(types[0], "NDArray", 7) == 0);
  return found;
}

/* A PNG of one row, whose pixels are RGB (1, 2, 3) and (4, 5, 6). */
static char IMAGE[] =
    "\x89\x50\x4e\x47\x0d\x0a\x1a\x0a\x00\x00\x00\x0d\x49\x48\x44\x52\x00\x00\x00\x02\x00\x00"
    "\x00\x01\x08\x02\x00\x00\x00\x7b\x40\xe8\xdd\x00\x00\x00\x0f\x49\x44\x41\x54\x78\x9c\x63"
    "\x60\x64\x62\x66\x61\x65\x03\x00\x00\x3f\x00\x16\x21\xba\xd4\x54\x00\x00\x00\x00\x49\x45"
    "\x4e\x44\xae\x42\x60\x82";

static void decode(void) {
  FunctionHandle decode = function("_imdecode", 1, 7, 5);
  char *key = "str_img", *bytes = IMAGE;
  NDArrayHandle none, target;
  float whole[] = {0, 0, 0, 0, 0, 3, sizeof IMAGE - 1};
  OK(MXNDArrayCreateNone(&none) || MXNDArrayCreateNone(&target));
  OK(MXFuncInvokeEx(decode, &none, whole, &target, 1, &key, &bytes));
  CHECK(holds(target, 6, (float[]){3, 6, 2, 5, 1, 4}));

  NDArrayHandle mean = matrix(0, 3, (float[]){1, 1, 1}), batch = matrix(0, 6, (float[6]){0});
  float second_pixel[] = {1, 1, 0, 2, 1, 3, sizeof IMAGE - 1};
  OK(MXNDArrayReshape(mean, 3, (int[]){3, 1, 1}, &mean));
  OK(MXNDArrayReshape(batch, 4, (int[]){-1, 3, 1, 1}, &batch));
  OK(MXFuncInvokeEx(decode, &mean, second_pixel, &batch, 1, &key, &bytes));
  CHECK(holds(batch, 6, (float[]){0, 0, 0, 5, 4, 3}));

  second_pixel[3] = 3;
  REFUSED(MXFuncInvokeEx(decode, &mean, second_pixel, &batch, 1, &key, &bytes), "cannot crop");
  REFUSED(MXFuncInvoke(decode, &none, whole, &target), "_imdecode: it takes one parameter");
}

int main(void) {
  FunctionHandle *all, missing;
  uint32_t count;
  OK(MXListFunctions(&count, &all));
  CHECK(count == 4 && all[0] == function("_set_value", 0, 1, 0));
  OK(MXGetFunction("relu", &missing));
  CHECK(missing == NULL);

  NDArrayHandle table = matrix(2, 2, WEIGHT), indices = matrix(0, 2, (float[]){1, 0}), made;
  OK(MXFuncInvoke(all[0], NULL, (float[]){0.1f}, &table));
  CHECK(holds(table, 4, (float[]){0.1f, 0.1f, 0.1f, 0.1f}));

  NDArrayHandle pair[] = {indices, table};
  OK(MXFuncInvoke(function("_onehot_encode", 2, 0, 5), pair, NULL, &table));
  CHECK(holds(table, 4, (float[]){0, 1, 1, 0}));

  NDArrayHandle three[] = {table, matrix(0, 2, (float[]){7, 8}), indices};
  OK(MXNDArrayCreateNone(&made));
  OK(MXFuncInvoke(function("fill_element_0index", 3, 0, 5), three, NULL, &made));
  CHECK(holds(made, 4, (float[]){0, 7, 8, 0}));
  decode();
}
