/* MXNet's predict API, as remx provides it. The rules at the top of c_api.h hold here too. */
#ifndef MXNET_C_PREDICT_API_H_
#define MXNET_C_PREDICT_API_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifndef MXNET_DLL
#define MXNET_DLL
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef uint32_t mx_uint;
typedef float mx_float;

typedef void *NDArrayHandle;
typedef void *NDListHandle;
typedef void *PredictorHandle;

typedef void (*PredMonitorCallback)(const char *name, NDArrayHandle array, void *context);

MXNET_DLL const char *MXGetLastError(void);

/* Generated with cbindgen from here. See capi/libmxnet/headers. */

/* ---- The arrays of a parameter file as plain floats, such as a mean image. ---- */

MXNET_DLL int MXNDListCreate(const char *bytes, int size, NDListHandle *out, uint32_t *count);

/**
 * The results live as long as the list. An array without a name has an empty one.
 */
MXNET_DLL
int MXNDListGet(NDListHandle list,
                uint32_t index,
                const char **name,
                const float **data,
                const uint32_t **dims,
                uint32_t *rank);

MXNET_DLL int MXNDListFree(NDListHandle list);

/* ---- Prediction from the two files of a checkpoint. ---- */

/**
 * Takes the text of a symbol file and the bytes of a parameter file. The shape of input `i`
 * is `dims[offsets[i]]` up to `dims[offsets[i + 1]]`, and its type is float32.
 */
MXNET_DLL
int MXPredCreate(const char *symbol_json,
                 const void *parameters,
                 int parameter_bytes,
                 int kind,
                 int id,
                 uint32_t input_count,
                 const char **input_names,
                 const uint32_t *offsets,
                 const uint32_t *dims,
                 PredictorHandle *out);

/**
 * With other types for some inputs.
 */
MXNET_DLL
int MXPredCreateEx(const char *symbol_json,
                   const void *parameters,
                   int parameter_bytes,
                   int kind,
                   int id,
                   uint32_t input_count,
                   const char **input_names,
                   const uint32_t *offsets,
                   const uint32_t *dims,
                   uint32_t dtype_count,
                   const char **dtype_names,
                   const int *dtypes,
                   PredictorHandle *out);

/**
 * With the outputs of the named nodes in place of the symbol's own.
 */
MXNET_DLL
int MXPredCreatePartialOut(const char *symbol_json,
                           const void *parameters,
                           int parameter_bytes,
                           int kind,
                           int id,
                           uint32_t input_count,
                           const char **input_names,
                           const uint32_t *offsets,
                           const uint32_t *dims,
                           uint32_t output_count,
                           const char **output_nodes,
                           PredictorHandle *out);

/**
 * Fills `out` with a predictor for each thread. They share only the parameters.
 */
MXNET_DLL
int MXPredCreateMultiThread(const char *symbol_json,
                            const void *parameters,
                            int parameter_bytes,
                            int kind,
                            int id,
                            uint32_t input_count,
                            const char **input_names,
                            const uint32_t *offsets,
                            const uint32_t *dims,
                            int thread_count,
                            PredictorHandle *out);

/**
 * Makes another predictor of the same parameters. Free both.
 */
MXNET_DLL
int MXPredReshape(uint32_t input_count,
                  const char **input_names,
                  const uint32_t *offsets,
                  const uint32_t *dims,
                  PredictorHandle predictor,
                  PredictorHandle *out);

MXNET_DLL
int MXPredGetOutputShape(PredictorHandle predictor,
                         uint32_t index,
                         uint32_t **dims,
                         uint32_t *rank);

MXNET_DLL int MXPredGetOutputType(PredictorHandle predictor, uint32_t index, int *dtype);

/**
 * `data` has `size` elements of the input's own type.
 */
MXNET_DLL
int MXPredSetInput(PredictorHandle predictor,
                   const char *name,
                   const float *data,
                   uint32_t size);

MXNET_DLL int MXPredForward(PredictorHandle predictor);

/**
 * Call it with 0, 1 and so on until no steps are left. Here the whole pass is step 0.
 */
MXNET_DLL int MXPredPartialForward(PredictorHandle predictor, int step, int *steps_left);

/**
 * `data` has room for `size` elements of the output's own type.
 */
MXNET_DLL
int MXPredGetOutput(PredictorHandle predictor,
                    uint32_t index,
                    float *data,
                    uint32_t size);

/**
 * The callback gets the name and a new handle of each node's outputs; with `all`, of its inputs
 * too.
 */
MXNET_DLL
int MXPredSetMonitorCallback(PredictorHandle predictor,
                             PredMonitorCallback callback,
                             void *context,
                             bool all);

MXNET_DLL int MXPredFree(PredictorHandle predictor);

/* End of the generated part. */

#ifdef __cplusplus
}
#endif

#endif
