/* NNVM's functions for symbols and graphs. */
#include "client.h"

static SymbolHandle batch_norm(void) {
  OpHandle op;
  SymbolHandle data, symbol;
  const char *key = "eps", *value = "0.5", *input = "data";
  OK(NNGetOpHandle("BatchNorm", &op));
  OK(NNSymbolCreateVariable("x", &data));
  OK(NNSymbolCreateAtomicSymbol(op, 1, &key, &value, &symbol));
  OK(NNSymbolCompose(symbol, "bn", 1, &input, &data));
  OK(NNSymbolFree(data));
  return symbol;
}

static bool is_named(SymbolHandle symbol, const char *name) {
  const char **names;
  nn_uint count;
  OK(NNSymbolListOutputNames(symbol, &count, &names));
  return count == 1 && SAME(names[0], name);
}

static void inputs_and_outputs(void) {
  SymbolHandle symbol = batch_norm(), *variables, part, pair[] = {symbol, variable("y")};
  const char **names;
  nn_uint count, expected[] = {5, 3, 2};
  for (int kind = 0; kind < 3; kind++) {
    OK(NNSymbolListInputNames(symbol, kind, &count, &names));
    CHECK(count == expected[kind]);
    OK(NNSymbolListInputVariables(symbol, kind, &count, &variables));
    CHECK(count == expected[kind]);
  }
  CHECK(is_named(variables[0], "bn_moving_mean") && is_named(variables[1], "bn_moving_var"));
  OK(NNSymbolGetChildren(symbol, &part) || NNSymbolGetNumOutputs(part, &count));
  CHECK(count == 5);
  OK(NNSymbolGetInternals(symbol, &part) || NNSymbolGetOutput(part, 5, &part));
  CHECK(is_named(part, "bn_output"));
  OK(NNSymbolCreateGroup(2, pair, &part) || NNSymbolGetOutput(part, 1, &part));
  CHECK(is_named(part, "y"));
}

static void attributes(void) {
  SymbolHandle symbol = batch_norm(), copy;
  const char *keys[] = {"__mood__", "eps"}, *values[] = {"calm", "0.25"}, *text, **listed;
  nn_uint own, all;
  int found;
  OK(NNSymbolCopy(symbol, &copy));
  OK(NNSymbolSetAttrs(copy, 2, keys, values));
  OK(NNSymbolGetAttr(copy, "eps", &text, &found));
  CHECK(found && SAME(text, "0.25"));
  OK(NNSymbolGetAttr(symbol, "__mood__", &text, &found));
  CHECK(!found);
  OK(NNSymbolListAttrs(symbol, 0, &all, &listed));
  CHECK(strchr(listed[0], '$'));
  OK(NNSymbolListAttrs(symbol, 1, &own, &listed));
  CHECK(all > own && own == 1 && SAME(listed[0], "eps") && SAME(listed[1], "0.5"));
  OK(NNSymbolPrint(symbol, &text));
  CHECK(strstr(text, "Op:BatchNorm, Name=bn"));
}

/* Nothing reads the update, but it runs before the node that waits for it. */
static void control_dependencies(void) {
  SymbolHandle update, state = variable("state"), copy;
  SymbolHandle reader = node("negative", "reader", state, NULL, NULL);
  SymbolHandle inputs[] = {variable("weight"), variable("gradient"), state};
  const char *key = "lr", *value = "1", *json;
  OpHandle op;
  OK(NNGetOpHandle("sgd_mom_update", &op));
  OK(NNSymbolCreateAtomicSymbol(op, 1, &key, &value, &update));
  OK(NNSymbolCompose(update, "update", 3, NULL, inputs));
  OK(NNAddControlDeps(reader, update));
  OK(MXSymbolSaveToJSON(reader, &json));
  CHECK(strstr(json, "\"control_deps\": [3]"));
  OK(MXSymbolCreateFromJSON(json, &copy));

  float zero = 0, three = 3;
  NDArrayHandle arguments[] = {matrix(0, 1, &zero), matrix(0, 1, &three)};
  NDArrayHandle momentum = matrix(0, 1, &zero), gradients[2] = {NULL}, *outputs;
  uint32_t requests[2] = {0}, count;
  ExecutorHandle executor;
  OK(MXExecutorBind(copy, CPU, 0, 2, arguments, gradients, requests, 1, &momentum, &executor));
  OK(MXExecutorForward(executor, 0) || MXExecutorOutputs(executor, &count, &outputs));
  CHECK(count == 1 && holds(outputs[0], 1, &three));
}

static void graphs(void) {
  SymbolHandle symbol = batch_norm();
  GraphHandle graph, saved, empty, loaded;
  const char *save = "SaveJSON", *load = "LoadJSON", *unknown = "Polish", *text;
  int found;
  OK(NNGraphCreate(symbol, &graph));
  OK(NNGraphGetJSONAttr(graph, "json", &text, &found));
  CHECK(!found);
  OK(NNGraphApplyPasses(graph, 1, &save, &saved));
  OK(NNGraphGetJSONAttr(saved, "json", &text, &found));
  CHECK(found && strncmp(text, "[\"str\",", 7) == 0);
  OK(NNGraphCreate(variable("other"), &empty) || NNGraphSetJSONAttr(empty, "json", text));
  OK(NNGraphApplyPasses(empty, 1, &load, &loaded) || NNGraphGetSymbol(loaded, &symbol));
  CHECK(is_named(symbol, "bn_output"));

  OK(NNGraphSetNodeEntryListAttr_(graph, "wanted", symbol));
  REFUSED(NNGraphGetJSONAttr(graph, "wanted", &text, &found), "bn_output");
  REFUSED(NNGraphSetJSONAttr(graph, "count", "3"), "count must be a list");
  REFUSED(NNGraphApplyPasses(graph, 1, &load, &loaded), "LoadJSON: there is no string 'json'");
  REFUSED(NNGraphApplyPasses(graph, 1, &unknown, &loaded), "Polish");
  OK(NNGraphFree(graph) || NNGraphFree(saved) || NNGraphFree(empty) || NNGraphFree(loaded));
}

int main(void) {
  inputs_and_outputs();
  attributes();
  control_dependencies();
  graphs();
  NNAPISetLastError("set by hand");
  CHECK(SAME(NNGetLastError(), "set by hand"));
}
