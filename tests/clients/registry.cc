// Reads the registry as the C++ frontend does: it asks about each operator while it walks a list.
#include <map>
#include <set>
#include <string>

#include "client.h"

int main() {
  std::map<std::string, AtomicSymbolCreator> creators;
  uint32_t count, argument_count;
  AtomicSymbolCreator *list;
  const char *name, *doc, **names, **types, **docs, *count_key;
  OK(MXSymbolListAtomicSymbolCreators(&count, &list));
  for (uint32_t i = 0; i < count; i++) {
    OK(MXSymbolGetAtomicSymbolInfo(list[i], &name, &doc, &argument_count, &names, &types, &docs,
                                   &count_key));
    const char *short_answer;
    OK(MXSymbolGetAtomicSymbolName(list[i], &short_answer));
    CHECK(SAME(name, short_answer) && count_key != nullptr);
    CHECK(creators.emplace(name, list[i]).second);
  }

  const char **all_names;
  OK(NNListAllOpNames(&count, &all_names));
  std::set<std::string> aliases;
  for (uint32_t i = 0; i < count; i++) {
    OpHandle op;
    OK(NNGetOpHandle(all_names[i], &op));
    OK(NNGetOpInfo(op, &name, &doc, &argument_count, &names, &types, &docs, nullptr));
    CHECK(creators.count(name) == 1);
    if (!SAME(name, all_names[i])) aliases.insert(all_names[i]);
  }
  CHECK(aliases.count("concat") == 1 && aliases.size() + creators.size() == count);

  OpHandle *unique;
  OK(NNListUniqueOps(&count, &unique));
  CHECK(count == creators.size());

  OK(MXSymbolGetAtomicSymbolInfo(creators.at("Concat"), &name, &doc, &argument_count, &names,
                                 &types, &docs, &count_key));
  CHECK(argument_count == 3 && SAME(count_key, "num_args"));
  CHECK(SAME(names[0], "data") && SAME(types[0], "NDArray-or-Symbol[]"));
  CHECK(SAME(names[2], "dim") && SAME(types[2], "int, optional, default='1'"));
}
