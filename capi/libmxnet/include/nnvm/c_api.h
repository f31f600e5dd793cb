/* NNVM's C API, as remx provides it. The rules at the top of mxnet/c_api.h hold here too. */
#ifndef NNVM_C_API_H_
#define NNVM_C_API_H_

#include <stdint.h>

#ifndef MXNET_DLL
#define MXNET_DLL
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef unsigned int nn_uint;

typedef void *GraphHandle;
typedef void *OpHandle;
typedef void *SymbolHandle;

/* Generated with cbindgen from here. See capi/libmxnet/headers. */

/* ---- NNVM's names for operators and symbols. The handles are the same as MXNet's. ---- */

MXNET_DLL int NNListAllOpNames(uint32_t *count, const char ***names);

MXNET_DLL int NNListUniqueOps(uint32_t *count, OpHandle **out);

MXNET_DLL
int NNSymbolCreateAtomicSymbol(OpHandle op,
                               uint32_t count,
                               const char **keys,
                               const char **values,
                               SymbolHandle *out);

MXNET_DLL int NNSymbolCreateVariable(const char *name, SymbolHandle *out);

MXNET_DLL int NNSymbolCreateGroup(uint32_t count, SymbolHandle *members, SymbolHandle *out);

MXNET_DLL
int NNSymbolCompose(SymbolHandle symbol,
                    const char *name,
                    uint32_t count,
                    const char **keys,
                    SymbolHandle *arguments);

MXNET_DLL int NNSymbolCopy(SymbolHandle symbol, SymbolHandle *out);

MXNET_DLL int NNSymbolFree(SymbolHandle symbol);

MXNET_DLL int NNSymbolPrint(SymbolHandle symbol, const char **out);

MXNET_DLL int NNSymbolGetAttr(SymbolHandle symbol, const char *key, const char **out, int *found);

MXNET_DLL int NNSymbolListOutputNames(SymbolHandle symbol, uint32_t *count, const char ***out);

MXNET_DLL int NNSymbolGetNumOutputs(SymbolHandle symbol, uint32_t *count);

MXNET_DLL int NNSymbolGetOutput(SymbolHandle symbol, uint32_t index, SymbolHandle *out);

MXNET_DLL int NNSymbolGetInternals(SymbolHandle symbol, SymbolHandle *out);

MXNET_DLL int NNSymbolGetChildren(SymbolHandle symbol, SymbolHandle *out);

MXNET_DLL const char *NNGetLastError(void);

MXNET_DLL void NNAPISetLastError(const char *message);

MXNET_DLL
int NNGetOpInfo(OpHandle op,
                const char **name,
                const char **doc,
                uint32_t *count,
                const char ***names,
                const char ***types,
                const char ***docs,
                const char **return_type);

MXNET_DLL
int NNSymbolSetAttrs(SymbolHandle symbol,
                     uint32_t count,
                     const char **keys,
                     const char **values);

/**
 * `option` is 0 for those of all nodes, and 1 for the symbol's own.
 */
MXNET_DLL
int NNSymbolListAttrs(SymbolHandle symbol,
                      int option,
                      uint32_t *count,
                      const char ***out);

/**
 * `option` is 0 for all inputs, 1 for the arguments and 2 for the auxiliary states.
 */
MXNET_DLL
int NNSymbolListInputNames(SymbolHandle symbol,
                           int option,
                           uint32_t *count,
                           const char ***out);

MXNET_DLL
int NNSymbolListInputVariables(SymbolHandle symbol,
                               int option,
                               uint32_t *count,
                               SymbolHandle **out);

/**
 * Makes the symbol's node run after `earlier`, which becomes part of its graph.
 */
MXNET_DLL int NNAddControlDeps(SymbolHandle symbol, SymbolHandle earlier);

/* ---- NNVM's graphs: symbols with attributes of their own, which passes read and write. ---- */

MXNET_DLL int NNGraphCreate(SymbolHandle symbol, GraphHandle *out);

MXNET_DLL int NNGraphFree(GraphHandle graph);

MXNET_DLL int NNGraphGetSymbol(GraphHandle graph, SymbolHandle *out);

/**
 * The value is a list of a type's name and a value, such as `["str", "text"]`.
 */
MXNET_DLL int NNGraphSetJSONAttr(GraphHandle graph, const char *key, const char *value);

MXNET_DLL int NNGraphGetJSONAttr(GraphHandle graph, const char *key, const char **out, int *found);

/**
 * Sets an attribute to the outputs of a symbol.
 */
MXNET_DLL
int NNGraphSetNodeEntryListAttr_(GraphHandle graph,
                                 const char *key,
                                 SymbolHandle outputs);

/**
 * The passes are SaveJSON, LoadJSON and LoadLegacyJSON, which use the attribute `json`;
 * RemoveAmpCast; and those of plugins.
 */
MXNET_DLL
int NNGraphApplyPasses(GraphHandle graph,
                       uint32_t count,
                       const char **passes,
                       GraphHandle *out);

/* ---- Lists, describes and calls operators. ---- */

MXNET_DLL int NNGetOpHandle(const char *name, OpHandle *out);

/* End of the generated part. */

#ifdef __cplusplus
}
#endif

#endif
