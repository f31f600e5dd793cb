/* The functions that remx has, and MXNet does not. */
#ifndef REMX_H_
#define REMX_H_

#include "mxnet/c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef void *SnapshotHandle;
typedef uint32_t (*RemxLocateCallback)(void);
typedef bool (*RemxFindingCallback)(const char *finding);

/* Generated with cbindgen from here. See capi/libmxnet/headers. */

/* ---- Calls for another framework's autograd. ---- */

/**
 * As `MXImperativeInvoke`, but what a recorded call saves is never copied, so the caller must keep it
 * from being written. `MXAutogradBackwardEx` returns the gradients of the inputs that are `wanted`.
 *
 * `uses` has bits for each input and then each output: 1 if it is saved, 2 if the operator may have
 * changed it, and 4 if a gradient flows through it.
 */
MXNET_DLL
int RemxInvokeBorrowing(const char *name,
                        uint32_t input_count,
                        NDArrayHandle *inputs,
                        const bool *wanted,
                        uint32_t attr_count,
                        const char **keys,
                        const char **values,
                        uint32_t *output_count,
                        NDArrayHandle **outputs,
                        const uint32_t **uses);

/* ---- What an operator is made of, for exporters. ---- */

/**
 * Describes a call in prediction without making it. Both texts are JSON objects.
 *
 * The request has `operator`, `attrs`, `inputs` (each a `shape` and a `dtype`), and may have `outputs`
 * where those do not follow. The answer has `outputs`, and the `formula` of an expression or the
 * `body` of a composition. With `"lower": true`, a kernel's lowering counts as its body.
 */
MXNET_DLL
int RemxDescribeCall(const char *request,
                     const char **answer);

/* ---- Arrays as DLPack tensors, and the reverse. Neither way copies. ---- */

/**
 * As `MXNDArrayToDLPack`, for a `DLManagedTensorVersioned`. `is_copy` tells the consumer that
 * nothing else has the array.
 */
MXNET_DLL int RemxNDArrayToDLPackVersioned(NDArrayHandle array, bool is_copy, void **out);

/**
 * On success the array owns the `DLManagedTensorVersioned`, which must be row-major and writable.
 */
MXNET_DLL int RemxNDArrayFromDLPackVersioned(void *tensor, NDArrayHandle *out);

/**
 * Gives back a `DLManagedTensorVersioned` that nothing has taken.
 */
MXNET_DLL int RemxCallDLPackVersionedDeleter(void *tensor);

/* ---- The roles and the servers of distributed key-value stores. ---- */

/**
 * Without servers, each worker of a distributed store needs an updater of its own.
 */
MXNET_DLL int RemxKVStoreGetServerCount(KVStoreHandle store, int *out);

/* ---- The library as a whole: its start, features, seeds and devices. ---- */

/**
 * Tells remx from the stock library, which has no such function.
 */
MXNET_DLL const char *RemxVersion(void);

/* ---- What the `remx` command's tools see of a running program. ---- */

/**
 * With bit 0 of `activities` each kernel is timed, and with bit 1 each operator's results are checked
 * for NaNs and infinities. 0 ends both. The JSON of these functions may change with any release.
 *
 * `locate` gives a number for the calling thread's place in the program. `stops_at` is shown each
 * finding, and says whether the call must fail. Any thread may call them until the process ends.
 */
MXNET_DLL
int RemxObserve(uint32_t activities,
                RemxLocateCallback locate,
                RemxFindingCallback stops_at);

/**
 * While kernels are timed, the calls of each cut their tasks for these numbers of threads in turn, and
 * run them on the threads that there are. 0 stands for the real number. No result changes.
 */
MXNET_DLL
int RemxPlanInTurns(uint32_t count,
                    const uint32_t *threads);

/**
 * All that has been timed, as a JSON object. `kernels` has a row for each kernel at each place and for
 * each set of shapes, in the order of their first calls. `detours` has the plans and the fallbacks.
 */
MXNET_DLL
int RemxObservations(const char **out);

/**
 * Three numbers: the calling thread's seconds in timed kernels, in planning, and in being observed.
 */
MXNET_DLL int RemxObservedSeconds(double *seconds);

/* ---- Loads and lists plugins. ---- */

/**
 * As `MXLoadLib`, and lists what the library offers: `count` kinds, such as `operator`, and names.
 */
MXNET_DLL
int RemxLoadPlugin(const char *path,
                   unsigned int *count,
                   const char ***kinds,
                   const char ***names);

/**
 * Loads the plugin that is linked into the program. `header` is the address of its symbol `remx_plugin`.
 */
MXNET_DLL
int RemxLoadLinkedPlugin(const void *header);

/**
 * The loaded plugins, as a JSON list.
 *
 * Each has a `path`, `name`, `version`, `is_bundled`, a number for its `build`, and its `iterators`.
 * `operators` has each public name that it holds, with that operator's notes as pairs.
 */
MXNET_DLL
int RemxListPlugins(const char **out);

/* ---- Arrays in files and buffers, and the files of checkpoints. ---- */

/**
 * Saves any bytes as safely as `MXNDArraySave` saves arrays.
 */
MXNET_DLL int RemxSaveBytes(const char *path, const char *bytes, size_t size);

/**
 * Holds back this thread's saves of arrays, symbols and bytes until `RemxEndCheckpoint`.
 */
MXNET_DLL int RemxBeginCheckpoint(void);

/**
 * Puts all the files that were held back in their places, or none. If `keep` is 0 they are dropped.
 */
MXNET_DLL int RemxEndCheckpoint(int keep);

/* ---- The contents of arrays that a frontend keeps for a backward pass. ---- */

/**
 * Keeps what the array holds now. That is copied only if the array is written meanwhile.
 */
MXNET_DLL int RemxSnapshotCreate(NDArrayHandle array, SnapshotHandle *out);

/**
 * Gives the contents that were kept, or null if the array that they came from still has them.
 */
MXNET_DLL int RemxSnapshotGetCopy(SnapshotHandle snapshot, NDArrayHandle array, NDArrayHandle *out);

MXNET_DLL int RemxSnapshotFree(SnapshotHandle snapshot);

/* End of the generated part. */

#ifdef __cplusplus
}
#endif

#endif
