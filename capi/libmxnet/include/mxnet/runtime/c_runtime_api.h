/* MXNet's packed functions, as remx provides them. */
#ifndef MXNET_RUNTIME_C_RUNTIME_API_H_
#define MXNET_RUNTIME_C_RUNTIME_API_H_

#if __has_include(<dlpack/dlpack.h>)
#include <dlpack/dlpack.h>
#endif

#include "../c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Codes 0 and 2 are DLPack's, for an integer and a float. */
typedef enum {
  kHandle = 3,
  kNull = 4,
  kMXNetType = 5,
  kMXNetContext = 6,
  kArrayHandle = 7,
  kObjectHandle = 8,
  kModuleHandle = 9,
  kFuncHandle = 10,
  kStr = 11,
  kBytes = 12,
  kNDArrayContainer = 13,
  kNDArrayHandle = 14,
  kExtBegin = 15,
  kNNVMFirst = 16,
  kNNVMLast = 20,
  kExtReserveEnd = 64,
  kExtEnd = 128,
  kCustomBegin = 129
} MXNetTypeCode;

typedef union {
  int64_t v_int64;
  double v_float64;
  void *v_handle;
  const char *v_str;
#ifdef DLPACK_VERSION
  DLDataType v_type;
#endif
} MXNetValue;

typedef struct {
  const char *data;
  size_t size;
} MXNetByteArray;

typedef void *MXNetFunctionHandle;
typedef void *MXNetObjectHandle;

/* Generated with cbindgen from here. See capi/libmxnet/headers. */

/* ---- Packed functions, and the objects in which a frontend passes them tuples. ---- */

MXNET_DLL
int MXNetFuncCall(MXNetFunctionHandle function,
                  MXNetValue *values,
                  int *codes,
                  int count,
                  MXNetValue *value,
                  int *code);

/**
 * Gives null for a name that is not known.
 */
MXNET_DLL int MXNetFuncGetGlobal(const char *name, MXNetFunctionHandle *out);

MXNET_DLL int MXNetFuncListGlobalNames(int *count, const char ***out);

MXNET_DLL int MXNetFuncFree(MXNetFunctionHandle function);

MXNET_DLL int MXNetObjectFree(MXNetObjectHandle object);

/* End of the generated part. */

#ifdef __cplusplus
}
#endif

#endif
