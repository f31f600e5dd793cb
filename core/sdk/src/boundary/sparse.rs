use std::sync::LazyLock;

use remx_abi::abi_stable::prefix_type::PrefixTypeTrait;
use remx_abi::{
    Item, KernelCall, KernelFlags, KernelRequest, Object, Outcome, PreparedKernel, ROption, RSlice,
    RSliceMut, Result, SparseKernelTable, StorageKind, Table, guard,
};

use crate::Call;
use crate::kernel::Request;
use crate::sparse::SparseKernel;

type State = Box<dyn SparseKernel>;
pub(crate) type Make = Box<dyn Fn(&Request) -> Result<Option<State>> + Sync>;

unsafe extern "C" fn prepare(
    item: Item,
    request: &KernelRequest<'_>,
) -> Outcome<ROption<PreparedKernel>> {
    // SAFETY: the host's promise.
    let make: &Make = unsafe { item.get() };
    let prepared = |kernel: State| PreparedKernel {
        flags: KernelFlags::NONE.with(KernelFlags::IN_PLACE, kernel.works_in_place()),
        state: Object::new(kernel),
    };
    guard(|| Ok(make(&Request(request))?.map(prepared).into()))
}

unsafe extern "C" fn infer_storage(
    state: &Object,
    inputs: RSlice<'_, StorageKind>,
    mut outputs: RSliceMut<'_, StorageKind>,
) -> Outcome<bool> {
    // SAFETY: the host's promise.
    guard(|| unsafe { state.get::<State>() }.storage(&inputs, &mut outputs))
}

unsafe extern "C" fn run(state: &Object, call: &KernelCall<'_>) -> Outcome<()> {
    // SAFETY: the host's promise, and it lends valid tensors.
    let (kernel, call) = unsafe { (state.get::<State>(), Call::new(call)) };
    guard(|| kernel.run(&call).and_then(|()| call.complete()))
}

pub(crate) fn table() -> Table {
    static TABLE: LazyLock<Table> = LazyLock::new(|| {
        Table::new(SparseKernelTable { prepare, infer_storage, run }.leak_into_prefix())
    });
    *TABLE
}
