/* The C API of MXNet 1.9.1, as remx provides it.
 *
 * - A function returns 0, or else -1, and MXGetLastError then says why. Any thread may call it.
 * - A handle that a function returns, or passes to a callback, is the receiver's to free.
 * - A returned string or list is valid until the thread next calls the same function.
 * - A device is a `kind` (1 cpu, 2 gpu, 3 pinned cpu, 5 shared cpu) and an `id`.
 * - A `dtype` is 0 float32, 1 float64, 2 float16, 3 uint8, 4 int32, 5 int8, 6 int64, 7 bool or
 *   12 bfloat16. A storage type is 0 dense, 1 row-sparse or 2 CSR.
 * - A request for a gradient is 0 none, 1 write, 2 write in place or 3 add.
 * - Several shapes come as one list of `dims`, with one more of `offsets` than there are shapes.
 */
#ifndef MXNET_C_API_H_
#define MXNET_C_API_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifndef MXNET_DLL
#define MXNET_DLL
#endif

#ifdef __cplusplus
#define DEFAULT(value) = value
#else
#define DEFAULT(value)
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef uint32_t mx_uint;
typedef float mx_float;
typedef int64_t dim_t;

typedef void *AtomicSymbolCreator;
typedef void *AtomicSymbolHandle;
typedef void *CachedOpHandle;
typedef void *CudaKernelHandle;
typedef void *CudaModuleHandle;
typedef void *DataIterCreator;
typedef void *DataIterHandle;
typedef void *DLManagedTensorHandle;
typedef void *EngineVarHandle;
typedef void *ExecutorHandle;
typedef void *KVStoreHandle;
typedef void *NDArrayHandle;
typedef void *ProfileHandle;
typedef void *RecordIOHandle;
typedef void *RtcHandle;
typedef void *SymbolHandle;
typedef const void *ContextHandle;
typedef const void *EngineFnPropertyHandle;
typedef const void *FunctionHandle;

typedef struct LibFeature {
  const char *name;
  bool enabled;
} LibFeature;

typedef void (*EngineAsyncFunc)(void *run_context, void *on_complete, void *parameter);
typedef void (*EngineSyncFunc)(void *run_context, void *parameter);
typedef void (*EngineFuncParamDeleter)(void *parameter);

typedef void (*ExecutorMonitorCallback)(const char *name, NDArrayHandle array, void *context);
typedef void (*CachedOpMonitorCallback)(const char *name, const char *op, NDArrayHandle array);

typedef void(MXKVStoreUpdater)(int key, NDArrayHandle pushed, NDArrayHandle stored, void *context);
typedef void(MXKVStoreStrUpdater)(const char *key, NDArrayHandle pushed, NDArrayHandle stored,
                                  void *context);
typedef void(MXKVStoreServerController)(int command, const char *body, void *context);

/* Custom operators and functions. Their callbacks return a value other than 0 for success. */

typedef int (*MXGenericCallback)(void);

/* The enums below say which callback stands where. */
typedef struct MXCallbackList {
  int num_callbacks;
  MXGenericCallback *callbacks;
  void **contexts;
} MXCallbackList;

enum CustomOpCallbacks { kCustomOpDelete, kCustomOpForward, kCustomOpBackward };

enum CustomOpPropCallbacks {
  kCustomOpPropDelete,
  kCustomOpPropListArguments,
  kCustomOpPropListOutputs,
  kCustomOpPropListAuxiliaryStates,
  kCustomOpPropInferShape,
  kCustomOpPropDeclareBackwardDependency,
  kCustomOpPropCreateOperator,
  kCustomOpPropInferType,
  kCustomOpPropInferStorageType,
  kCustomOpPropBackwardInferStorageType
};

enum CustomFunctionCallbacks { kCustomFunctionBackward, kCustomFunctionDelete };

typedef int (*CustomOpPropCreator)(const char *op_type, int count, const char **keys,
                                   const char **values, MXCallbackList *out);
typedef int (*CustomOpListFunc)(char ***names, void *context);
typedef int (*CustomOpInferShapeFunc)(int count, int *ranks, int **dims, void *context);
typedef int (*CustomOpInferTypeFunc)(int count, int *dtypes, void *context);
typedef int (*CustomOpInferStorageTypeFunc)(int count, int *storage_types, void *context);
typedef int (*CustomOpBackwardInferStorageTypeFunc)(int count, int *storage_types, int *tags,
                                                    void *context);
typedef int (*CustomOpBwdDepFunc)(const int *output_gradients, const int *inputs,
                                  const int *outputs, int *count, int **needed, void *context);
typedef int (*CustomOpCreateFunc)(const char *device, int count, unsigned **dims, const int *ranks,
                                  const int *dtypes, MXCallbackList *out, void *context);
typedef int (*CustomOpFBFunc)(int count, void **arrays, int *tags, const int *requests,
                              int is_training, void *context);
typedef int (*CustomOpDelFunc)(void *context);
typedef int (*CustomFunctionBwdFunc)(int output_count, int input_count, void **gradients,
                                     const int *requests, int is_training, void *context);
typedef int (*CustomFunctionDelFunc)(void *context);

/* What the attribute `info` of the operators _Native and _NDArray points to. */

struct NativeOpInfo {
  void (*forward)(int count, float **data, int *ranks, unsigned **dims, int *tags, void *context);
  void (*backward)(int count, float **data, int *ranks, unsigned **dims, int *tags, void *context);
  void (*infer_shape)(int count, int *ranks, unsigned **dims, void *context);
  void (*list_outputs)(char ***names, void *context);
  void (*list_arguments)(char ***names, void *context);
  void *p_forward, *p_backward, *p_infer_shape, *p_list_outputs, *p_list_arguments;
};

struct NDArrayOpInfo {
  bool (*forward)(int count, void **arrays, int *tags, void *context);
  bool (*backward)(int count, void **arrays, int *tags, void *context);
  bool (*infer_shape)(int count, int *ranks, unsigned **dims, void *context);
  bool (*list_outputs)(char ***names, void *context);
  bool (*list_arguments)(char ***names, void *context);
  bool (*declare_backward_dependency)(const int *output_gradients, const int *inputs,
                                      const int *outputs, int *count, int **needed, void *context);
  void *p_forward, *p_backward, *p_infer_shape, *p_list_outputs, *p_list_arguments;
  void *p_declare_backward_dependency;
};

typedef struct ConfigSpaces {
  int spaces_size;
  char **spaces_key;
  struct ConfigSpace *spaces_val;
} ConfigSpaces;

/* Generated with cbindgen from here. See capi/libmxnet/headers. */

/* ---- Modes, variables and backward passes. ---- */

MXNET_DLL int MXAutogradSetIsRecording(int on, int *former);

MXNET_DLL int MXAutogradSetIsTraining(int on, int *former);

MXNET_DLL int MXAutogradIsRecording(bool *out);

MXNET_DLL int MXAutogradIsTraining(bool *out);

MXNET_DLL int MXIsNumpyShape(int *out);

MXNET_DLL int MXSetIsNumpyShape(int scope, int *former);

MXNET_DLL
int MXAutogradMarkVariables(uint32_t count,
                            NDArrayHandle *variables,
                            uint32_t *requests,
                            NDArrayHandle *gradients);

MXNET_DLL
int MXAutogradBackward(uint32_t count,
                       NDArrayHandle *outputs,
                       NDArrayHandle *gradients,
                       int retain);

MXNET_DLL int MXAutogradComputeGradient(uint32_t count, NDArrayHandle *outputs);

/**
 * Each operator's gradient follows the mode that it ran in, so `is_training` is not read.
 */
MXNET_DLL
int MXAutogradBackwardEx(uint32_t count,
                         NDArrayHandle *outputs,
                         NDArrayHandle *gradients,
                         uint32_t variable_count,
                         NDArrayHandle *variables,
                         int retain,
                         int create_graph,
                         int is_training,
                         NDArrayHandle **results,
                         int **storage_types);

/**
 * The recorded operations that have led to an array.
 */
MXNET_DLL int MXAutogradGetSymbol(NDArrayHandle array, SymbolHandle *out);

/**
 * Gives null for an array that wants no gradient.
 */
MXNET_DLL int MXNDArrayGetGrad(NDArrayHandle array, NDArrayHandle *out);

MXNET_DLL int MXNDArrayGetGradState(NDArrayHandle array, int *out);

MXNET_DLL int MXNDArraySetGradState(NDArrayHandle array, int fresh);

/* ---- Binds symbols to arrays, which makes executors. ---- */

MXNET_DLL
int MXExecutorBind(SymbolHandle symbol,
                   int kind,
                   int id,
                   uint32_t count,
                   NDArrayHandle *arguments,
                   NDArrayHandle *gradients,
                   uint32_t *requests,
                   uint32_t state_count,
                   NDArrayHandle *states,
                   ExecutorHandle *out);

/**
 * With a device for each `ctx_group`.
 */
MXNET_DLL
int MXExecutorBindX(SymbolHandle symbol,
                    int kind,
                    int id,
                    uint32_t group_count,
                    const char **group_names,
                    const int *group_kinds,
                    const int *group_ids,
                    uint32_t count,
                    NDArrayHandle *arguments,
                    NDArrayHandle *gradients,
                    uint32_t *requests,
                    uint32_t state_count,
                    NDArrayHandle *states,
                    ExecutorHandle *out);

/**
 * All executors draw on one pool of memory, so `shared` is not needed.
 */
MXNET_DLL
int MXExecutorBindEX(SymbolHandle symbol,
                     int kind,
                     int id,
                     uint32_t group_count,
                     const char **group_names,
                     const int *group_kinds,
                     const int *group_ids,
                     uint32_t count,
                     NDArrayHandle *arguments,
                     NDArrayHandle *gradients,
                     uint32_t *requests,
                     uint32_t state_count,
                     NDArrayHandle *states,
                     ExecutorHandle shared,
                     ExecutorHandle *out);

/**
 * Infers the arrays that the symbol needs, and makes them or takes them from `shared` and
 * `buffers`. A `buffer_count` of -1 means that there are no buffers to share.
 */
MXNET_DLL
int MXExecutorSimpleBind(SymbolHandle symbol,
                         int kind,
                         int id,
                         uint32_t group_count,
                         const char **group_names,
                         const int *group_kinds,
                         const int *group_ids,
                         uint32_t request_count,
                         const char **request_names,
                         const char **requests,
                         uint32_t shape_count,
                         const char **shape_names,
                         const uint32_t *dims,
                         const uint32_t *offsets,
                         uint32_t dtype_count,
                         const char **dtype_names,
                         const int *dtypes,
                         uint32_t storage_count,
                         const char **storage_names,
                         const int *storage_types,
                         uint32_t shared_count,
                         const char **shared_names,
                         int *buffer_count,
                         const char **buffer_names,
                         NDArrayHandle *buffers,
                         const char ***new_buffer_names,
                         NDArrayHandle **new_buffers,
                         uint32_t *argument_count,
                         NDArrayHandle **arguments,
                         NDArrayHandle **gradients,
                         uint32_t *state_count,
                         NDArrayHandle **states,
                         ExecutorHandle shared,
                         ExecutorHandle *out);

/**
 * Infers the arrays that the symbol needs, and makes them or takes them from `shared` and
 * `buffers`. A `buffer_count` of -1 means that there are no buffers to share.
 */
MXNET_DLL
int MXExecutorSimpleBindEx(SymbolHandle symbol,
                           int kind,
                           int id,
                           uint32_t group_count,
                           const char **group_names,
                           const int *group_kinds,
                           const int *group_ids,
                           uint32_t request_count,
                           const char **request_names,
                           const char **requests,
                           uint32_t shape_count,
                           const char **shape_names,
                           const int *dims,
                           const uint32_t *offsets,
                           uint32_t dtype_count,
                           const char **dtype_names,
                           const int *dtypes,
                           uint32_t storage_count,
                           const char **storage_names,
                           const int *storage_types,
                           uint32_t shared_count,
                           const char **shared_names,
                           int *buffer_count,
                           const char **buffer_names,
                           NDArrayHandle *buffers,
                           const char ***new_buffer_names,
                           NDArrayHandle **new_buffers,
                           uint32_t *argument_count,
                           NDArrayHandle **arguments,
                           NDArrayHandle **gradients,
                           uint32_t *state_count,
                           NDArrayHandle **states,
                           ExecutorHandle shared,
                           ExecutorHandle *out);

/**
 * Infers the arrays that the symbol needs, and makes them or takes them from `shared` and
 * `buffers`. A `buffer_count` of -1 means that there are no buffers to share.
 */
MXNET_DLL
int MXExecutorSimpleBindEx64(SymbolHandle symbol,
                             int kind,
                             int id,
                             uint32_t group_count,
                             const char **group_names,
                             const int *group_kinds,
                             const int *group_ids,
                             uint32_t request_count,
                             const char **request_names,
                             const char **requests,
                             uint32_t shape_count,
                             const char **shape_names,
                             const int64_t *dims,
                             const uint32_t *offsets,
                             uint32_t dtype_count,
                             const char **dtype_names,
                             const int *dtypes,
                             uint32_t storage_count,
                             const char **storage_names,
                             const int *storage_types,
                             uint32_t shared_count,
                             const char **shared_names,
                             int *buffer_count,
                             const char **buffer_names,
                             NDArrayHandle *buffers,
                             const char ***new_buffer_names,
                             NDArrayHandle **new_buffers,
                             uint32_t *argument_count,
                             NDArrayHandle **arguments,
                             NDArrayHandle **gradients,
                             uint32_t *state_count,
                             NDArrayHandle **states,
                             ExecutorHandle shared,
                             ExecutorHandle *out);

/**
 * Makes another executor for other shapes, in the same memory where that is large enough.
 */
MXNET_DLL
int MXExecutorReshape(int partial,
                      int may_grow,
                      int kind,
                      int id,
                      uint32_t group_count,
                      const char **group_names,
                      const int *group_kinds,
                      const int *group_ids,
                      uint32_t shape_count,
                      const char **shape_names,
                      const uint32_t *dims,
                      const uint32_t *offsets,
                      uint32_t *argument_count,
                      NDArrayHandle **arguments,
                      NDArrayHandle **gradients,
                      uint32_t *state_count,
                      NDArrayHandle **states,
                      ExecutorHandle executor,
                      ExecutorHandle *out);

/**
 * Makes another executor for other shapes, in the same memory where that is large enough.
 */
MXNET_DLL
int MXExecutorReshapeEx(int partial,
                        int may_grow,
                        int kind,
                        int id,
                        uint32_t group_count,
                        const char **group_names,
                        const int *group_kinds,
                        const int *group_ids,
                        uint32_t shape_count,
                        const char **shape_names,
                        const int *dims,
                        const uint32_t *offsets,
                        uint32_t *argument_count,
                        NDArrayHandle **arguments,
                        NDArrayHandle **gradients,
                        uint32_t *state_count,
                        NDArrayHandle **states,
                        ExecutorHandle executor,
                        ExecutorHandle *out);

/* ---- Cached operators. ---- */

MXNET_DLL int MXCreateCachedOp(SymbolHandle symbol, CachedOpHandle *out);

/**
 * Only `inline_limit`, `static_alloc` and `static_shape` count. The others tune MXNet's own memory and scheduling.
 */
MXNET_DLL
int MXCreateCachedOpEx(SymbolHandle symbol,
                       int flag_count,
                       const char **keys,
                       const char **values,
                       CachedOpHandle *out);

/**
 * Every cached operator may be called from many threads at once, whatever `thread_safe` says.
 */
MXNET_DLL
int MXCreateCachedOpEX(SymbolHandle symbol,
                       int flag_count,
                       const char **keys,
                       const char **values,
                       CachedOpHandle *out,
                       bool thread_safe DEFAULT(false));

MXNET_DLL int MXFreeCachedOp(CachedOpHandle op);

MXNET_DLL
int MXInvokeCachedOp(CachedOpHandle op,
                     int input_count,
                     NDArrayHandle *inputs,
                     int *output_count,
                     NDArrayHandle **outputs);

MXNET_DLL
int MXInvokeCachedOpEx(CachedOpHandle op,
                       int input_count,
                       NDArrayHandle *inputs,
                       int *output_count,
                       NDArrayHandle **outputs,
                       const int **storage_types);

/* ---- `autograd.Function`: a step of the tape whose gradient is a callback. ---- */

MXNET_DLL
int MXCustomFunctionRecord(int input_count,
                           NDArrayHandle *inputs,
                           int output_count,
                           NDArrayHandle *outputs,
                           MXCallbackList *list);

/* ---- Data iterators. ---- */

MXNET_DLL int MXListDataIters(unsigned int *count, DataIterCreator **out);

MXNET_DLL
int MXDataIterGetIterInfo(DataIterCreator creator,
                          const char **name,
                          const char **doc,
                          unsigned int *count,
                          const char ***names,
                          const char ***types,
                          const char ***docs);

MXNET_DLL
int MXDataIterCreateIter(DataIterCreator creator,
                         unsigned int count,
                         const char **keys,
                         const char **values,
                         DataIterHandle *out);

MXNET_DLL int MXDataIterFree(DataIterHandle iterator);

MXNET_DLL int MXDataIterBeforeFirst(DataIterHandle iterator);

MXNET_DLL int MXDataIterNext(DataIterHandle iterator, int *has_batch);

MXNET_DLL int MXDataIterGetData(DataIterHandle iterator, NDArrayHandle *out);

MXNET_DLL int MXDataIterGetLabel(DataIterHandle iterator, NDArrayHandle *out);

/**
 * The list lasts until this iterator's next batch.
 */
MXNET_DLL int MXDataIterGetIndex(DataIterHandle iterator, uint64_t **out, uint64_t *count);

MXNET_DLL int MXDataIterGetPadNum(DataIterHandle iterator, int *out);

/* ---- Arrays as DLPack tensors, and the reverse. Neither way copies. ---- */

/**
 * The tensor keeps the array's memory alive until its deleter is called.
 */
MXNET_DLL int MXNDArrayToDLPack(NDArrayHandle array, DLManagedTensorHandle *out);

MXNET_DLL int MXNDArrayFromDLPack(DLManagedTensorHandle tensor, NDArrayHandle *out);

/**
 * On success the array owns the tensor, which must be row-major. The struct of a transient
 * tensor need not outlive the call.
 */
MXNET_DLL
int MXNDArrayFromDLPackEx(DLManagedTensorHandle tensor,
                          bool is_transient,
                          NDArrayHandle *out);

MXNET_DLL int MXNDArrayCallDLPackDeleter(DLManagedTensorHandle tensor);

/* ---- Runs a caller's functions in order with the operators that use the same arrays. ---- */

MXNET_DLL
int MXEnginePushSync(EngineSyncFunc function,
                     void *parameter,
                     EngineFuncParamDeleter deleter,
                     ContextHandle device,
                     EngineVarHandle read,
                     int read_count,
                     EngineVarHandle written,
                     int written_count,
                     const void *property DEFAULT(NULL),
                     int priority DEFAULT(0),
                     const char *name DEFAULT(NULL));

MXNET_DLL
int MXEnginePushAsync(EngineAsyncFunc function,
                      void *parameter,
                      EngineFuncParamDeleter deleter,
                      ContextHandle device,
                      EngineVarHandle read,
                      int read_count,
                      EngineVarHandle written,
                      int written_count,
                      const void *property DEFAULT(NULL),
                      int priority DEFAULT(0),
                      const char *name DEFAULT(NULL),
                      bool wait DEFAULT(false));

MXNET_DLL
int MXEnginePushSyncND(EngineSyncFunc function,
                       void *parameter,
                       EngineFuncParamDeleter deleter,
                       ContextHandle device,
                       NDArrayHandle *read,
                       int read_count,
                       NDArrayHandle *written,
                       int written_count,
                       const void *property DEFAULT(NULL),
                       int priority DEFAULT(0),
                       const char *name DEFAULT(NULL));

MXNET_DLL
int MXEnginePushAsyncND(EngineAsyncFunc function,
                        void *parameter,
                        EngineFuncParamDeleter deleter,
                        ContextHandle device,
                        NDArrayHandle *read,
                        int read_count,
                        NDArrayHandle *written,
                        int written_count,
                        const void *property DEFAULT(NULL),
                        int priority DEFAULT(0),
                        const char *name DEFAULT(NULL),
                        bool wait DEFAULT(false));

/* ---- Runs executors. ---- */

MXNET_DLL int MXExecutorFree(ExecutorHandle executor);

MXNET_DLL int MXExecutorOutputs(ExecutorHandle executor, uint32_t *count, NDArrayHandle **out);

MXNET_DLL int MXExecutorForward(ExecutorHandle executor, int is_training);

MXNET_DLL int MXExecutorBackward(ExecutorHandle executor, uint32_t count, NDArrayHandle *heads);

/**
 * The gradients follow the mode of the forward pass, so `is_training` is not read.
 */
MXNET_DLL
int MXExecutorBackwardEx(ExecutorHandle executor,
                         uint32_t count,
                         NDArrayHandle *heads,
                         int is_training);

MXNET_DLL int MXExecutorPrint(ExecutorHandle executor, const char **out);

/**
 * The symbol that it runs, with a `_CachedOp` node for each group of fused layers. A node's attribute
 * `__kernels__` lists the kernels that compute it.
 */
MXNET_DLL
int MXExecutorGetOptimizedSymbol(ExecutorHandle executor,
                                 SymbolHandle *out);

/* ---- The types of C arguments and results. ---- */

/**
 * Why the last function that failed on this thread did.
 */
MXNET_DLL const char *MXGetLastError(void);

/* ---- The table of functions from before there were operators. Each now calls operators. ---- */

MXNET_DLL int MXListFunctions(uint32_t *count, FunctionHandle **out);

/**
 * Gives null for a name that is not known.
 */
MXNET_DLL int MXGetFunction(const char *name, FunctionHandle *out);

MXNET_DLL
int MXFuncGetInfo(FunctionHandle function,
                  const char **name,
                  const char **doc,
                  uint32_t *count,
                  const char ***names,
                  const char ***types,
                  const char ***docs,
                  const char **return_type DEFAULT(NULL));

/**
 * Says how long the three lists of `MXFuncInvoke` are. In the mask, 1 means that arrays come
 * before scalars, and 4 that a target may be an empty array.
 */
MXNET_DLL
int MXFuncDescribe(FunctionHandle function,
                   uint32_t *array_count,
                   uint32_t *scalar_count,
                   uint32_t *target_count,
                   int *type_mask);

MXNET_DLL
int MXFuncInvoke(FunctionHandle function,
                 NDArrayHandle *arrays,
                 float *scalars,
                 NDArrayHandle *targets);

/**
 * Parameters go by position, and may hold any bytes.
 */
MXNET_DLL
int MXFuncInvokeEx(FunctionHandle function,
                   NDArrayHandle *arrays,
                   float *scalars,
                   NDArrayHandle *targets,
                   int count,
                   char **keys,
                   char **values);

/* ---- Shape and type inference for symbols. ---- */

MXNET_DLL
int MXSymbolInferShape(SymbolHandle symbol,
                       uint32_t count,
                       const char **keys,
                       const uint32_t *offsets,
                       const uint32_t *dims,
                       uint32_t *argument_count,
                       const uint32_t **argument_ranks,
                       const uint32_t ***argument_dims,
                       uint32_t *output_count,
                       const uint32_t **output_ranks,
                       const uint32_t ***output_dims,
                       uint32_t *state_count,
                       const uint32_t **state_ranks,
                       const uint32_t ***state_dims,
                       int *complete);

MXNET_DLL
int MXSymbolInferShapePartial(SymbolHandle symbol,
                              uint32_t count,
                              const char **keys,
                              const uint32_t *offsets,
                              const uint32_t *dims,
                              uint32_t *argument_count,
                              const uint32_t **argument_ranks,
                              const uint32_t ***argument_dims,
                              uint32_t *output_count,
                              const uint32_t **output_ranks,
                              const uint32_t ***output_dims,
                              uint32_t *state_count,
                              const uint32_t **state_ranks,
                              const uint32_t ***state_dims,
                              int *complete);

MXNET_DLL
int MXSymbolInferShapeEx(SymbolHandle symbol,
                         uint32_t count,
                         const char **keys,
                         const uint32_t *offsets,
                         const int *dims,
                         uint32_t *argument_count,
                         const int **argument_ranks,
                         const int ***argument_dims,
                         uint32_t *output_count,
                         const int **output_ranks,
                         const int ***output_dims,
                         uint32_t *state_count,
                         const int **state_ranks,
                         const int ***state_dims,
                         int *complete);

MXNET_DLL
int MXSymbolInferShapePartialEx(SymbolHandle symbol,
                                uint32_t count,
                                const char **keys,
                                const uint32_t *offsets,
                                const int *dims,
                                uint32_t *argument_count,
                                const int **argument_ranks,
                                const int ***argument_dims,
                                uint32_t *output_count,
                                const int **output_ranks,
                                const int ***output_dims,
                                uint32_t *state_count,
                                const int **state_ranks,
                                const int ***state_dims,
                                int *complete);

MXNET_DLL
int MXSymbolInferShape64(SymbolHandle symbol,
                         uint32_t count,
                         const char **keys,
                         const int64_t *offsets,
                         const int64_t *dims,
                         size_t *argument_count,
                         const int **argument_ranks,
                         const int64_t ***argument_dims,
                         size_t *output_count,
                         const int **output_ranks,
                         const int64_t ***output_dims,
                         size_t *state_count,
                         const int **state_ranks,
                         const int64_t ***state_dims,
                         int *complete);

MXNET_DLL
int MXSymbolInferShapePartial64(SymbolHandle symbol,
                                uint32_t count,
                                const char **keys,
                                const int64_t *offsets,
                                const int64_t *dims,
                                size_t *argument_count,
                                const int **argument_ranks,
                                const int64_t ***argument_dims,
                                size_t *output_count,
                                const int **output_ranks,
                                const int64_t ***output_dims,
                                size_t *state_count,
                                const int **state_ranks,
                                const int64_t ***state_dims,
                                int *complete);

MXNET_DLL
int MXSymbolInferShapeEx64(SymbolHandle symbol,
                           uint32_t count,
                           const char **keys,
                           const int64_t *offsets,
                           const int64_t *dims,
                           size_t *argument_count,
                           const int **argument_ranks,
                           const int64_t ***argument_dims,
                           size_t *output_count,
                           const int **output_ranks,
                           const int64_t ***output_dims,
                           size_t *state_count,
                           const int **state_ranks,
                           const int64_t ***state_dims,
                           int *complete);

MXNET_DLL
int MXSymbolInferShapePartialEx64(SymbolHandle symbol,
                                  uint32_t count,
                                  const char **keys,
                                  const int64_t *offsets,
                                  const int64_t *dims,
                                  size_t *argument_count,
                                  const int **argument_ranks,
                                  const int64_t ***argument_dims,
                                  size_t *output_count,
                                  const int **output_ranks,
                                  const int64_t ***output_dims,
                                  size_t *state_count,
                                  const int **state_ranks,
                                  const int64_t ***state_dims,
                                  int *complete);

MXNET_DLL
int MXSymbolInferType(SymbolHandle symbol,
                      uint32_t count,
                      const char **keys,
                      const int *codes,
                      uint32_t *argument_count,
                      const int **arguments,
                      uint32_t *output_count,
                      const int **outputs,
                      uint32_t *state_count,
                      const int **states,
                      int *complete);

MXNET_DLL
int MXSymbolInferTypePartial(SymbolHandle symbol,
                             uint32_t count,
                             const char **keys,
                             const int *codes,
                             uint32_t *argument_count,
                             const int **arguments,
                             uint32_t *output_count,
                             const int **outputs,
                             uint32_t *state_count,
                             const int **states,
                             int *complete);

/* ---- Key-value stores. ---- */

MXNET_DLL
int MXKVStoreInit(KVStoreHandle store,
                  uint32_t count,
                  const int *keys,
                  NDArrayHandle *arrays);

MXNET_DLL
int MXKVStoreInitEx(KVStoreHandle store,
                    uint32_t count,
                    const char **keys,
                    NDArrayHandle *arrays);

MXNET_DLL
int MXKVStorePush(KVStoreHandle store,
                  uint32_t count,
                  const int *keys,
                  NDArrayHandle *arrays,
                  int priority);

MXNET_DLL
int MXKVStorePushEx(KVStoreHandle store,
                    uint32_t count,
                    const char **keys,
                    NDArrayHandle *arrays,
                    int priority);

MXNET_DLL
int MXKVStorePull(KVStoreHandle store,
                  uint32_t count,
                  const int *keys,
                  NDArrayHandle *arrays,
                  int priority);

MXNET_DLL
int MXKVStorePullEx(KVStoreHandle store,
                    uint32_t count,
                    const char **keys,
                    NDArrayHandle *arrays,
                    int priority);

MXNET_DLL
int MXKVStoreBroadcast(KVStoreHandle store,
                       uint32_t count,
                       const int *keys,
                       uint32_t out_count,
                       const int *out_keys,
                       NDArrayHandle *arrays,
                       NDArrayHandle *outs,
                       int priority);

MXNET_DLL
int MXKVStoreBroadcastEx(KVStoreHandle store,
                         uint32_t count,
                         const char **keys,
                         uint32_t out_count,
                         const char **out_keys,
                         NDArrayHandle *arrays,
                         NDArrayHandle *outs,
                         int priority);

MXNET_DLL
int MXKVStorePushPull(KVStoreHandle store,
                      uint32_t count,
                      const int *keys,
                      uint32_t out_count,
                      const int *out_keys,
                      NDArrayHandle *arrays,
                      NDArrayHandle *outs,
                      int priority);

MXNET_DLL
int MXKVStorePushPullEx(KVStoreHandle store,
                        uint32_t count,
                        const char **keys,
                        uint32_t out_count,
                        const char **out_keys,
                        NDArrayHandle *arrays,
                        NDArrayHandle *outs,
                        int priority);

MXNET_DLL
int MXKVStoreSetUpdaterEx(KVStoreHandle store,
                          MXKVStoreUpdater by_number,
                          MXKVStoreStrUpdater by_text,
                          void *context);

/**
 * For a string key the updater gets its place among the keys that have been initialized.
 */
MXNET_DLL int MXKVStoreSetUpdater(KVStoreHandle store, MXKVStoreUpdater by_number, void *context);

/**
 * The settings are `type`, which must be 2bit, and `threshold`.
 */
MXNET_DLL
int MXKVStoreSetGradientCompression(KVStoreHandle store,
                                    uint32_t count,
                                    const char **keys,
                                    const char **values);

MXNET_DLL int MXKVStoreCreate(const char *kind, KVStoreHandle *out);

MXNET_DLL int MXKVStoreFree(KVStoreHandle store);

MXNET_DLL int MXKVStoreGetType(KVStoreHandle store, const char **out);

MXNET_DLL int MXKVStoreGetRank(KVStoreHandle store, int *out);

MXNET_DLL int MXKVStoreGetGroupSize(KVStoreHandle store, int *out);

MXNET_DLL int MXKVStoreBarrier(KVStoreHandle store);

/* ---- Pulls into sparse arrays. ---- */

MXNET_DLL
int MXKVStorePullWithSparse(KVStoreHandle store,
                            uint32_t count,
                            const int *keys,
                            NDArrayHandle *arrays,
                            int priority,
                            bool ignore_sparse);

MXNET_DLL
int MXKVStorePullWithSparseEx(KVStoreHandle store,
                              uint32_t count,
                              const char **keys,
                              NDArrayHandle *arrays,
                              int priority,
                              bool ignore_sparse);

/**
 * Each array gets the rows that its `rows` lists, in any order and with repeats.
 */
MXNET_DLL
int MXKVStorePullRowSparse(KVStoreHandle store,
                           uint32_t count,
                           const int *keys,
                           NDArrayHandle *arrays,
                           const NDArrayHandle *rows,
                           int priority);

MXNET_DLL
int MXKVStorePullRowSparseEx(KVStoreHandle store,
                             uint32_t count,
                             const char **keys,
                             NDArrayHandle *arrays,
                             const NDArrayHandle *rows,
                             int priority);

/* ---- The roles and the servers of distributed key-value stores. ---- */

/**
 * Settings such as `DMLC_ROLE`, which take the place of those environment variables.
 */
MXNET_DLL int MXInitPSEnv(uint32_t count, const char **keys, const char **values);

MXNET_DLL int MXKVStoreIsWorkerNode(int *out);

MXNET_DLL int MXKVStoreIsServerNode(int *out);

/**
 * MPI's launcher does the scheduler's job, so no process is one.
 */
MXNET_DLL int MXKVStoreIsSchedulerNode(int *out);

/**
 * The processes of an MPI job always end together, so this changes nothing.
 */
MXNET_DLL int MXKVStoreSetBarrierBeforeExit(KVStoreHandle store, int is_wanted);

/**
 * How many nodes have been silent for `timeout` seconds. `node` is a sum of 1 (the scheduler),
 * 2 (the servers) and 4 (the workers), or 8 + 2 * rank for a server, or 9 + 2 * rank for a worker.
 */
MXNET_DLL
int MXKVStoreGetNumDeadNode(KVStoreHandle store,
                            int node,
                            int *count,
                            int timeout DEFAULT(60));

MXNET_DLL int MXKVStoreSendCommmandToServers(KVStoreHandle store, int command, const char *body);

/**
 * Returns when the workers have finished.
 */
MXNET_DLL
int MXKVStoreRunServer(KVStoreHandle store,
                       MXKVStoreServerController controller,
                       void *context);

/* ---- The library as a whole: its start, features, seeds and devices. ---- */

MXNET_DLL int MXGetVersion(int *out);

MXNET_DLL int MXLibInfoFeatures(const LibFeature **features, size_t *count);

MXNET_DLL int MXNotifyShutdown(void);

MXNET_DLL int MXRandomSeed(int seed);

MXNET_DLL int MXRandomSeedContext(int seed, int kind, int id);

/**
 * Operators run when they are called, so the size is only remembered.
 */
MXNET_DLL int MXEngineSetBulkSize(int size, int *former);

MXNET_DLL int MXGetGPUCount(int *out);

/**
 * In MiB.
 */
MXNET_DLL int MXGetGPUMemoryInformation(int id, int *free, int *total);

MXNET_DLL int MXGetGPUMemoryInformation64(int id, uint64_t *free, uint64_t *total);

/**
 * How many threads an operator may use, whichever thread calls it.
 */
MXNET_DLL int MXSetNumOMPThreads(int count);

MXNET_DLL int MXStorageEmptyCache(int kind, int id);

/* ---- Callbacks that are shown the values inside a forward pass. ---- */

/**
 * The callback gets the name and a new handle of each node's outputs.
 */
MXNET_DLL
int MXExecutorSetMonitorCallback(ExecutorHandle executor,
                                 ExecutorMonitorCallback callback,
                                 void *context);

/**
 * With `all`, it gets each node's inputs too.
 */
MXNET_DLL
int MXExecutorSetMonitorCallbackEX(ExecutorHandle executor,
                                   ExecutorMonitorCallback callback,
                                   void *context,
                                   bool all);

/**
 * As an executor's monitor, with the name of the node's operator.
 */
MXNET_DLL
int MXCachedOpRegisterOpHook(CachedOpHandle op,
                             CachedOpMonitorCallback callback,
                             bool all);

/* ---- Makes, inspects, views and copies arrays. ---- */

MXNET_DLL int MXNDArrayCreateNone(NDArrayHandle *out);

MXNET_DLL
int MXNDArrayCreate(const uint32_t *dims,
                    uint32_t rank,
                    int kind,
                    int id,
                    int delay,
                    NDArrayHandle *out);

MXNET_DLL
int MXNDArrayCreateEx(const uint32_t *dims,
                      uint32_t rank,
                      int kind,
                      int id,
                      int delay,
                      int dtype,
                      NDArrayHandle *out);

MXNET_DLL
int MXNDArrayCreateEx64(const int64_t *dims,
                        int rank,
                        int kind,
                        int id,
                        int delay,
                        int dtype,
                        NDArrayHandle *out);

MXNET_DLL int MXNDArrayFree(NDArrayHandle array);

MXNET_DLL int MXShallowCopyNDArray(NDArrayHandle array, NDArrayHandle *out);

MXNET_DLL int MXNDArrayDetach(NDArrayHandle array, NDArrayHandle *out);

MXNET_DLL int MXNDArrayGetShape(NDArrayHandle array, uint32_t *rank, const uint32_t **dims);

MXNET_DLL int MXNDArrayGetShape64(NDArrayHandle array, int *rank, const int64_t **dims);

MXNET_DLL int MXNDArrayGetShapeEx(NDArrayHandle array, int *rank, const int **dims);

MXNET_DLL int MXNDArrayGetShapeEx64(NDArrayHandle array, int *rank, const int64_t **dims);

MXNET_DLL int MXNDArrayGetDType(NDArrayHandle array, int *out);

MXNET_DLL int MXNDArrayGetStorageType(NDArrayHandle array, int *out);

MXNET_DLL int MXNDArrayGetContext(NDArrayHandle array, int *kind, int *id);

MXNET_DLL int MXNDArrayGetData(NDArrayHandle array, void **out);

MXNET_DLL int MXNDArraySlice(NDArrayHandle array, uint32_t begin, uint32_t end, NDArrayHandle *out);

MXNET_DLL int MXNDArraySlice64(NDArrayHandle array, int64_t begin, int64_t end, NDArrayHandle *out);

MXNET_DLL int MXNDArrayAt(NDArrayHandle array, uint32_t index, NDArrayHandle *out);

MXNET_DLL int MXNDArrayAt64(NDArrayHandle array, int64_t index, NDArrayHandle *out);

/**
 * A view in which 0 keeps a dimension, and -1 stands for what is left.
 */
MXNET_DLL int MXNDArrayReshape(NDArrayHandle array, int rank, int *dims, NDArrayHandle *out);

MXNET_DLL
int MXNDArrayReshape64(NDArrayHandle array,
                       int rank,
                       int64_t *dims,
                       bool reverse,
                       NDArrayHandle *out);

MXNET_DLL int MXNDArraySyncCopyFromCPU(NDArrayHandle array, const void *data, size_t size);

MXNET_DLL int MXNDArraySyncCopyToCPU(NDArrayHandle array, void *data, size_t size);

MXNET_DLL int MXNDArrayWaitToRead(NDArrayHandle array);

MXNET_DLL int MXNDArrayWaitToWrite(NDArrayHandle array);

MXNET_DLL int MXNDArrayWaitAll(void);

/* ---- TVM is not implemented. Each of these exists, so that frontends link, and fails with its name. ---- */

MXNET_DLL int MXLoadTVMOp(const char *path);

MXNET_DLL int MXLoadTVMConfig(ConfigSpaces config);

MXNET_DLL int MXTVMBridge(void *register_);

/* ---- Lists, describes and calls operators. ---- */

MXNET_DLL int MXListAllOpNames(unsigned int *count, const char ***names);

MXNET_DLL int MXSymbolListAtomicSymbolCreators(unsigned int *count, AtomicSymbolCreator **out);

MXNET_DLL int MXSymbolGetAtomicSymbolName(AtomicSymbolCreator op, const char **name);

MXNET_DLL
int MXSymbolGetAtomicSymbolInfo(AtomicSymbolCreator op,
                                const char **name,
                                const char **doc,
                                unsigned int *count,
                                const char ***names,
                                const char ***types,
                                const char ***docs,
                                const char **count_parameter,
                                const char **return_type DEFAULT(NULL));

MXNET_DLL
int MXImperativeInvoke(AtomicSymbolCreator op,
                       int input_count,
                       NDArrayHandle *inputs,
                       int *output_count,
                       NDArrayHandle **outputs,
                       int attr_count,
                       const char **keys,
                       const char **values);

MXNET_DLL
int MXImperativeInvokeEx(AtomicSymbolCreator op,
                         int input_count,
                         NDArrayHandle *inputs,
                         int *output_count,
                         NDArrayHandle **outputs,
                         int attr_count,
                         const char **keys,
                         const char **values,
                         const int **storage_types);

MXNET_DLL int MXCustomOpRegister(const char *op_type, CustomOpPropCreator creator);

/* ---- Graph passes and partitioners. ---- */

MXNET_DLL
int MXOptimizeForBackend(SymbolHandle symbol,
                         const char *backend,
                         int device_kind,
                         SymbolHandle *out,
                         uint32_t argument_count,
                         NDArrayHandle *arguments,
                         uint32_t state_count,
                         NDArrayHandle *states,
                         uint32_t option_count,
                         const char **keys,
                         const char **values,
                         uint32_t shape_count,
                         const char **shape_names,
                         const int64_t *dims,
                         const uint32_t *offsets,
                         uint32_t dtype_count,
                         const char **dtype_names,
                         const int *dtypes,
                         uint32_t storage_count,
                         const char **storage_names,
                         const int *storage_types,
                         bool skip_inference,
                         int *new_argument_count,
                         NDArrayHandle **new_arguments,
                         char ***new_argument_names,
                         int *new_state_count,
                         NDArrayHandle **new_states,
                         char ***new_state_names);

MXNET_DLL int MXGenBackendSubgraph(SymbolHandle symbol, const char *backend, SymbolHandle *out);

/* ---- Loads and lists plugins. ---- */

/**
 * A library that has been built again takes the place of its old build. The 1.6 frontend passes no
 * `verbose`, so it is never read.
 */
MXNET_DLL int MXLoadLib(const char *path, unsigned int verbose);

/* ---- Quantization and mixed precision. The graph passes of the quantization plugin do the work. ---- */

/**
 * Makes a symbol that computes in 8-bit integers, and names the values to observe for its calibration.
 */
MXNET_DLL
int MXQuantizeSymbol(SymbolHandle symbol,
                     SymbolHandle *out,
                     const int *device_kind,
                     uint32_t excluded_node_count,
                     const char **excluded_nodes,
                     uint32_t excluded_operator_count,
                     const char **excluded_operators,
                     uint32_t offline_count,
                     const char **offline_params,
                     const char *dtype,
                     bool calibrate,
                     const char *mode,
                     const char *granularity,
                     uint32_t *observed_count,
                     const char ***observed_names);

/**
 * Makes a copy of a quantized symbol with the ranges that were observed for the named values.
 */
MXNET_DLL
int MXSetCalibTableToQuantizedSymbol(SymbolHandle symbol,
                                     uint32_t count,
                                     const char **names,
                                     const float *minimums,
                                     const float *maximums,
                                     SymbolHandle *out);

/**
 * Makes a symbol in which some operators compute in float16 or bfloat16. An operator that is in none
 * of the lists gets the cast policy that its plugin declares.
 *
 * Conditional operator `i` needs float32 if its parameter `condition_keys[i]` is among the
 * `condition_values` from `offsets[i]` up to `offsets[i + 1]`.
 */
MXNET_DLL
int MXReducePrecisionSymbol(SymbolHandle symbol,
                            SymbolHandle *out,
                            uint32_t data_count,
                            const int *data_types,
                            uint32_t offset_count,
                            const int *offsets,
                            const int *target_dtype,
                            int cast_optional_params,
                            uint32_t target_count,
                            uint32_t float32_count,
                            uint32_t widest_count,
                            uint32_t conditional_count,
                            uint32_t excluded_count,
                            uint32_t param_count,
                            const char **target_operators,
                            const char **float32_operators,
                            const char **widest_operators,
                            const char **conditional_operators,
                            const char **excluded_nodes,
                            const char **condition_keys,
                            const char **condition_values,
                            const char **param_names,
                            const char **data_names);

/* ---- The profiler. ---- */

/**
 * Replaces all settings: one that is not given has its default.
 */
MXNET_DLL int MXSetProfilerConfig(int count, const char *const *keys, const char *const *values);

MXNET_DLL
int MXSetProcessProfilerConfig(int count,
                               const char *const *keys,
                               const char *const *values,
                               KVStoreHandle store);

/**
 * 1 runs it, and 0 stops it.
 */
MXNET_DLL int MXSetProfilerState(int state);

MXNET_DLL int MXSetProcessProfilerState(int state, int process, KVStoreHandle store);

MXNET_DLL int MXProfilePause(int is_paused);

MXNET_DLL int MXProcessProfilePause(int is_paused, int process, KVStoreHandle store);

/**
 * Adds the new events to the trace file. If `finished`, no more follow until the next run.
 */
MXNET_DLL int MXDumpProfile(int finished);

MXNET_DLL int MXDumpProcessProfile(int finished, int process, KVStoreHandle store);

MXNET_DLL int MXAggregateProfileStatsPrint(const char **out, int reset);

/**
 * `format` is 0 for tables and 1 for JSON. `sort_by` is 0 to 4, for total, average, minimum,
 * maximum and count.
 */
MXNET_DLL
int MXAggregateProfileStatsPrintEx(const char **out,
                                   int reset,
                                   int format,
                                   int sort_by,
                                   int is_ascending);

MXNET_DLL int MXProfileCreateDomain(const char *name, ProfileHandle *out);

MXNET_DLL int MXProfileCreateTask(ProfileHandle domain, const char *name, ProfileHandle *out);

MXNET_DLL int MXProfileCreateFrame(ProfileHandle domain, const char *name, ProfileHandle *out);

MXNET_DLL int MXProfileCreateEvent(const char *name, ProfileHandle *out);

MXNET_DLL int MXProfileCreateCounter(ProfileHandle domain, const char *name, ProfileHandle *out);

MXNET_DLL int MXProfileDestroyHandle(ProfileHandle object);

/**
 * For a task, a frame or an event.
 */
MXNET_DLL int MXProfileDurationStart(ProfileHandle interval);

MXNET_DLL int MXProfileDurationStop(ProfileHandle interval);

MXNET_DLL int MXProfileSetCounter(ProfileHandle counter, uint64_t value);

MXNET_DLL int MXProfileAdjustCounter(ProfileHandle counter, int64_t change);

/**
 * `scope` is global, process, thread, task or marker.
 */
MXNET_DLL int MXProfileSetMarker(ProfileHandle domain, const char *name, const char *scope);

/* ---- RecordIO files. ---- */

MXNET_DLL int MXRecordIOWriterCreate(const char *uri, void **out);

MXNET_DLL int MXRecordIOWriterFree(RecordIOHandle writer);

MXNET_DLL int MXRecordIOWriterWriteRecord(RecordIOHandle writer, const char *record, size_t size);

MXNET_DLL int MXRecordIOWriterTell(RecordIOHandle writer, size_t *position);

MXNET_DLL int MXRecordIOReaderCreate(const char *uri, void **out);

MXNET_DLL int MXRecordIOReaderFree(RecordIOHandle reader);

/**
 * At the end of the file the record is null.
 */
MXNET_DLL int MXRecordIOReaderReadRecord(RecordIOHandle reader, const char **out, size_t *size);

MXNET_DLL int MXRecordIOReaderSeek(RecordIOHandle reader, size_t position);

MXNET_DLL int MXRecordIOReaderTell(RecordIOHandle reader, size_t *position);

/* ---- CUDA source that is compiled at run time. ---- */

MXNET_DLL
int MXRtcCreate(char *name,
                uint32_t input_count,
                uint32_t output_count,
                char **input_names,
                char **output_names,
                NDArrayHandle *inputs,
                NDArrayHandle *outputs,
                char *source,
                RtcHandle *out);

MXNET_DLL
int MXRtcPush(RtcHandle kernel,
              uint32_t input_count,
              uint32_t output_count,
              NDArrayHandle *inputs,
              NDArrayHandle *outputs,
              uint32_t grid_x,
              uint32_t grid_y,
              uint32_t grid_z,
              uint32_t block_x,
              uint32_t block_y,
              uint32_t block_z);

MXNET_DLL int MXRtcFree(RtcHandle kernel);

MXNET_DLL
int MXRtcCudaModuleCreate(const char *source,
                          int option_count,
                          const char **options,
                          int export_count,
                          const char **exports,
                          CudaModuleHandle *out);

MXNET_DLL int MXRtcCudaModuleFree(CudaModuleHandle module);

MXNET_DLL
int MXRtcCudaKernelCreate(CudaModuleHandle module,
                          const char *name,
                          int count,
                          const int *is_array,
                          const int *is_const,
                          const int *dtypes,
                          CudaKernelHandle *out);

MXNET_DLL int MXRtcCudaKernelFree(CudaKernelHandle kernel);

/**
 * Each argument is an array's handle, or points to a number.
 */
MXNET_DLL
int MXRtcCudaKernelCall(CudaKernelHandle kernel,
                        int id,
                        void **arguments,
                        uint32_t grid_x,
                        uint32_t grid_y,
                        uint32_t grid_z,
                        uint32_t block_x,
                        uint32_t block_y,
                        uint32_t block_z,
                        uint32_t shared_bytes);

/* ---- Arrays in files and buffers, and the files of checkpoints. ---- */

MXNET_DLL
int MXNDArraySave(const char *path,
                  uint32_t count,
                  NDArrayHandle *arrays,
                  const char **names);

MXNET_DLL
int MXNDArrayLoad(const char *path,
                  uint32_t *count,
                  NDArrayHandle **arrays,
                  uint32_t *name_count,
                  const char ***names);

MXNET_DLL
int MXNDArrayLoadFromBuffer(const void *buffer,
                            size_t size,
                            uint32_t *count,
                            NDArrayHandle **arrays,
                            uint32_t *name_count,
                            const char ***names);

MXNET_DLL int MXNDArraySaveRawBytes(NDArrayHandle array, size_t *size, const char **buffer);

MXNET_DLL int MXNDArrayLoadFromRawBytes(const void *buffer, size_t size, NDArrayHandle *out);

/* ---- Arrays that other processes can map. A segment's id is a file descriptor. ---- */

/**
 * Duplicate the descriptor at once. An array that does not start a shared segment is copied to
 * one, which lives until this thread's next call.
 */
MXNET_DLL int MXNDArrayGetSharedMemHandle(NDArrayHandle array, int *process, int *descriptor);

MXNET_DLL
int MXNDArrayCreateFromSharedMem(int process,
                                 int descriptor,
                                 const uint32_t *dims,
                                 uint32_t rank,
                                 int dtype,
                                 NDArrayHandle *out);

/**
 * On success the array owns the descriptor.
 */
MXNET_DLL
int MXNDArrayCreateFromSharedMemEx(int process,
                                   int descriptor,
                                   const int *dims,
                                   int rank,
                                   int dtype,
                                   NDArrayHandle *out);

/* ---- Makes sparse arrays, and reads and replaces their parts. ---- */

MXNET_DLL
int MXNDArrayCreateSparseEx(int storage,
                            const uint32_t *dims,
                            uint32_t rank,
                            int kind,
                            int id,
                            int delay,
                            int dtype,
                            uint32_t index_count,
                            int *index_types,
                            uint32_t *index_ranks,
                            const uint32_t *index_dims,
                            void **out);

MXNET_DLL
int MXNDArrayCreateSparseEx64(int storage,
                              const int64_t *dims,
                              int rank,
                              int kind,
                              int id,
                              int delay,
                              int dtype,
                              uint32_t index_count,
                              int *index_types,
                              int *index_ranks,
                              const int64_t *index_dims,
                              void **out);

MXNET_DLL int MXNDArrayGetAuxType(NDArrayHandle array, uint32_t index, int *out);

MXNET_DLL int MXNDArrayGetAuxType64(NDArrayHandle array, int64_t index, int *out);

MXNET_DLL int MXNDArrayGetAuxNDArray(NDArrayHandle array, uint32_t index, void **out);

MXNET_DLL int MXNDArrayGetAuxNDArray64(NDArrayHandle array, int64_t index, void **out);

MXNET_DLL int MXNDArrayGetDataNDArray(NDArrayHandle array, void **out);

/**
 * `part` is the auxiliary array to replace, or -1 for the values.
 */
MXNET_DLL int MXNDArraySyncCopyFromNDArray(NDArrayHandle to, NDArrayHandle from, int part);

MXNET_DLL int MXNDArraySyncCheckFormat(NDArrayHandle array, bool full);

/* ---- Subgraphs, and the hooks that tests partition a symbol with. ---- */

/**
 * Cuts the body of a loop or condition loose from the graph around it. `inputs` receives what it read from there.
 */
MXNET_DLL
int MXSymbolCutSubgraph(SymbolHandle symbol,
                        SymbolHandle **inputs,
                        int *count);

/**
 * Makes a symbol with the same operator and attributes, to be composed anew.
 */
MXNET_DLL int MXGenAtomicSymbolFromSymbol(SymbolHandle symbol, SymbolHandle *out);

/**
 * Makes a symbol whose outputs are the gradients of the sum of this one's, for the named arguments.
 */
MXNET_DLL
int MXSymbolGrad(SymbolHandle symbol,
                 uint32_t count,
                 const char **names,
                 SymbolHandle *out);

/* ---- Builds, inspects, loads and saves symbols. ---- */

MXNET_DLL
int MXSymbolCreateAtomicSymbol(AtomicSymbolCreator op,
                               uint32_t count,
                               const char **keys,
                               const char **values,
                               SymbolHandle *out);

MXNET_DLL int MXSymbolCreateVariable(const char *name, SymbolHandle *out);

MXNET_DLL int MXSymbolCreateGroup(uint32_t count, SymbolHandle *members, SymbolHandle *out);

MXNET_DLL int MXSymbolCreateFromFile(const char *path, SymbolHandle *out);

MXNET_DLL int MXSymbolCreateFromJSON(const char *json, SymbolHandle *out);

MXNET_DLL int MXSymbolCopy(SymbolHandle symbol, SymbolHandle *out);

MXNET_DLL int MXShallowCopySymbol(SymbolHandle symbol, SymbolHandle *out);

MXNET_DLL int MXSymbolRemoveAmpCast(SymbolHandle symbol, SymbolHandle *out);

MXNET_DLL int MXSymbolGetInternals(SymbolHandle symbol, SymbolHandle *out);

MXNET_DLL int MXSymbolGetChildren(SymbolHandle symbol, SymbolHandle *out);

MXNET_DLL int MXSymbolGetOutput(SymbolHandle symbol, uint32_t index, SymbolHandle *out);

MXNET_DLL int MXSymbolGetInputSymbols(SymbolHandle symbol, SymbolHandle **out, int *count);

MXNET_DLL int MXSymbolFree(SymbolHandle symbol);

MXNET_DLL
int MXSymbolCompose(SymbolHandle symbol,
                    const char *name,
                    uint32_t count,
                    const char **keys,
                    SymbolHandle *arguments);

MXNET_DLL int MXSymbolSaveToFile(SymbolHandle symbol, const char *path);

MXNET_DLL int MXSymbolSaveToJSON(SymbolHandle symbol, const char **out);

MXNET_DLL int MXSymbolPrint(SymbolHandle symbol, const char **out);

MXNET_DLL int MXSymbolGetName(SymbolHandle symbol, const char **out, int *found);

MXNET_DLL int MXSymbolGetAttr(SymbolHandle symbol, const char *key, const char **out, int *found);

MXNET_DLL int MXSymbolSetAttr(SymbolHandle symbol, const char *key, const char *value);

MXNET_DLL int MXSymbolListAttr(SymbolHandle symbol, uint32_t *count, const char ***out);

MXNET_DLL int MXSymbolListAttrShallow(SymbolHandle symbol, uint32_t *count, const char ***out);

MXNET_DLL int MXSymbolListArguments(SymbolHandle symbol, uint32_t *count, const char ***out);

MXNET_DLL int MXSymbolListAuxiliaryStates(SymbolHandle symbol, uint32_t *count, const char ***out);

MXNET_DLL int MXSymbolListOutputs(SymbolHandle symbol, uint32_t *count, const char ***out);

MXNET_DLL int MXSymbolGetNumOutputs(SymbolHandle symbol, uint32_t *count);

/* End of the generated part. */

#ifdef __cplusplus
}
#endif

#endif
