/* The functions that MXNet has for the sake of its own tests. */
#ifndef MXNET_C_API_TEST_H_
#define MXNET_C_API_TEST_H_

#include "c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Generated with cbindgen from here. See capi/libmxnet/headers. */

/* ---- The library as a whole: its start, features, seeds and devices. ---- */

/**
 * Gives null for a variable that is not set.
 */
MXNET_DLL int MXGetEnv(const char *name, const char **out);

/**
 * A null value removes the variable.
 */
MXNET_DLL int MXSetEnv(const char *name, const char *value);

/* ---- Subgraphs, and the hooks that tests partition a symbol with. ---- */

/**
 * Partitions a symbol with a backend, which gathers the named operators.
 */
MXNET_DLL
int MXBuildSubgraphByOpNames(SymbolHandle symbol,
                             const char *backend,
                             uint32_t count,
                             const char **names,
                             SymbolHandle *out);

/**
 * Tells a backend which operators to gather from now on.
 */
MXNET_DLL int MXSetSubgraphPropertyOpNames(const char *backend, uint32_t count, const char **names);

/**
 * The same as `MXSetSubgraphPropertyOpNames`.
 */
MXNET_DLL
int MXSetSubgraphPropertyOpNamesV2(const char *backend,
                                   uint32_t count,
                                   const char **names);

/**
 * Undoes `MXSetSubgraphPropertyOpNames`.
 */
MXNET_DLL int MXRemoveSubgraphPropertyOpNames(const char *backend);

/**
 * The same as `MXRemoveSubgraphPropertyOpNames`.
 */
MXNET_DLL int MXRemoveSubgraphPropertyOpNamesV2(const char *backend);

/* End of the generated part. */

#ifdef __cplusplus
}
#endif

#endif
