//! The rest of the C API. Each function exists, so that frontends link, and fails with its name.

use std::ffi::c_int;

use remx_abi::bail;

use crate::ffi::status;

/// In C's calling convention a function may ignore its arguments.
macro_rules! not_implemented {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> c_int {
            status(|| bail!("{} is not implemented in remx", stringify!($name)))
        }
    )*};
}

not_implemented! {
    // autograd
    MXAutogradComputeGradient MXAutogradGetSymbol
    // cached-op
    MXCachedOpRegisterOpHook MXCreateCachedOpEX
    // dlpack
    MXNDArrayCallDLPackDeleter MXNDArrayFromDLPack MXNDArrayFromDLPackEx MXNDArrayToDLPack
    // executor
    MXExecutorBind MXExecutorBindX MXExecutorGetOptimizedSymbol MXExecutorReshape
    MXExecutorSetMonitorCallback MXExecutorSetMonitorCallbackEX MXExecutorSimpleBind
    // global
    MXGetGPUMemoryInformation MXGetGPUMemoryInformation64 MXSetNumOMPThreads
    // kvstore
    MXInitPSEnv MXKVStoreGetNumDeadNode MXKVStoreIsSchedulerNode MXKVStoreIsServerNode
    MXKVStorePullRowSparse MXKVStorePullRowSparseEx MXKVStoreRunServer
    MXKVStoreSendCommmandToServers MXKVStoreSetBarrierBeforeExit MXKVStoreSetGradientCompression
    // legacy-function
    MXFuncDescribe MXFuncGetInfo MXFuncInvoke MXFuncInvokeEx MXGetFunction
    // ndarray
    MXNDArrayCreateFromSharedMem MXNDArrayCreateFromSharedMemEx MXNDArrayGetShape
    MXNDArrayGetShape64 MXNDArrayGetSharedMemHandle MXNDArrayReshape
    // nnvm
    NNAPISetLastError NNAddControlDeps NNGetOpInfo NNGraphApplyPasses NNGraphCreate NNGraphFree
    NNGraphGetJSONAttr NNGraphGetSymbol NNGraphSetJSONAttr NNGraphSetNodeEntryListAttr_
    NNListAllOpNames NNListUniqueOps NNSymbolCopy NNSymbolCreateAtomicSymbol NNSymbolCreateGroup
    NNSymbolCreateVariable NNSymbolGetAttr NNSymbolGetChildren NNSymbolGetInternals
    NNSymbolGetNumOutputs NNSymbolGetOutput NNSymbolListAttrs NNSymbolListInputVariables
    NNSymbolListOutputNames NNSymbolPrint NNSymbolSetAttrs
    // operator
    MXSymbolGetAtomicSymbolName
    // predict
    MXNDListCreate MXNDListFree MXNDListGet MXPredCreate MXPredCreateEx MXPredCreateMultiThread
    MXPredCreatePartialOut MXPredForward MXPredFree MXPredGetOutput MXPredGetOutputShape
    MXPredGetOutputType MXPredPartialForward MXPredReshape MXPredSetInput MXPredSetMonitorCallback
    // profiler
    MXAggregateProfileStatsPrint MXAggregateProfileStatsPrintEx MXDumpProcessProfile MXDumpProfile
    MXProcessProfilePause MXProfileAdjustCounter MXProfileCreateCounter MXProfileCreateDomain
    MXProfileCreateEvent MXProfileCreateFrame MXProfileCreateTask MXProfileDestroyHandle
    MXProfileDurationStart MXProfileDurationStop MXProfilePause MXProfileSetCounter
    MXProfileSetMarker MXSetProcessProfilerConfig MXSetProcessProfilerState MXSetProfilerConfig
    MXSetProfilerState
    // quantization-amp
    MXQuantizeSymbol MXReducePrecisionSymbol MXSetCalibTableToQuantizedSymbol
    // recordio
    MXRecordIOReaderCreate MXRecordIOReaderFree MXRecordIOReaderReadRecord MXRecordIOReaderSeek
    MXRecordIOReaderTell MXRecordIOWriterCreate MXRecordIOWriterFree MXRecordIOWriterTell
    MXRecordIOWriterWriteRecord
    // rtc
    MXRtcCreate MXRtcCudaKernelCall MXRtcCudaKernelCreate MXRtcCudaKernelFree MXRtcCudaModuleCreate
    MXRtcCudaModuleFree MXRtcFree MXRtcPush
    // sparse
    MXNDArrayCreateSparseEx MXNDArrayCreateSparseEx64 MXNDArrayGetAuxNDArray
    MXNDArrayGetAuxNDArray64 MXNDArrayGetAuxType MXNDArrayGetAuxType64 MXNDArrayGetDataNDArray
    MXNDArraySyncCheckFormat
    // subgraph
    MXSymbolCutSubgraph
    // symbol
    MXGenAtomicSymbolFromSymbol MXSymbolGrad MXSymbolInferShape MXSymbolInferShape64
    MXSymbolInferShapePartial MXSymbolInferShapePartial64
    // test-hook
    MXBuildSubgraphByOpNames MXRemoveSubgraphPropertyOpNames MXRemoveSubgraphPropertyOpNamesV2
    MXSetSubgraphPropertyOpNames MXSetSubgraphPropertyOpNamesV2
    // tvm
    MXLoadTVMConfig MXLoadTVMOp MXTVMBridge
}
