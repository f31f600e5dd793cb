/* Names and descriptions outlive later calls and their thread, as MXNet's own strings do. */
#include <pthread.h>

#include "client.h"

typedef struct {
  const char *name, *doc, **names, **types, **docs, *argument, *count_parameter;
} Description;

static Description operators[2], iterators[2], functions[2];
static const char *store_types[2];
static void **creators;

static void *describe(void *unused) {
  uint32_t count;
  void **sources;
  FunctionHandle *table;
  OK(MXSymbolListAtomicSymbolCreators(&count, &creators));
  OK(MXListDataIters(&count, &sources) || MXListFunctions(&count, &table));
  for (int i = 0; i < 2; i++) {
    OpHandle op;
    KVStoreHandle store;
    Description *d = &operators[i];
    OK(NNGetOpHandle(i ? "sigmoid" : "Concat", &op));
    OK(MXSymbolGetAtomicSymbolInfo(op, &d->name, &d->doc, &count, &d->names, &d->types, &d->docs,
                                   &d->count_parameter, NULL));
    d->argument = d->names[count - 1];
    d = &iterators[i];
    OK(MXDataIterGetIterInfo(sources[i], &d->name, &d->doc, &count, &d->names, &d->types, &d->docs));
    d = &functions[i];
    OK(MXFuncGetInfo(table[i], &d->name, &d->doc, &count, &d->names, &d->types, &d->docs, NULL));
    OK(MXKVStoreCreate(i ? "device" : "local", &store) || MXKVStoreGetType(store, &store_types[i]));
  }
  return unused;
}

int main(void) {
  pthread_t thread;
  OK(pthread_create(&thread, NULL, describe, NULL) || pthread_join(thread, NULL));
  CHECK(SAME(operators[0].name, "Concat") && SAME(operators[1].name, "sigmoid"));
  CHECK(SAME(operators[0].argument, "dim") && SAME(operators[0].count_parameter, "num_args"));
  CHECK(SAME(iterators[0].name, "CSVIter") && SAME(iterators[0].names[0], "data_csv"));
  CHECK(SAME(store_types[0], "local") && SAME(store_types[1], "device"));
  FunctionHandle first, second;
  OK(MXGetFunction(functions[0].name, &first) || MXGetFunction(functions[1].name, &second));
  CHECK(first && second && first != second);

  /* An alias gives the handle that the list of creators has. */
  OpHandle alias;
  uint32_t count, matches = 0;
  void **again;
  OK(NNGetOpHandle("concat", &alias) || MXSymbolListAtomicSymbolCreators(&count, &again));
  for (uint32_t i = 0; i < count; i++) matches += creators[i] == alias;
  CHECK(matches == 1);
}
