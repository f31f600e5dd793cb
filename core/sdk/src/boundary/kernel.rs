use remx_abi::abi_stable::prefix_type::PrefixTypeTrait;
use remx_abi::{
    Item, KernelCall, KernelFlags, KernelRequest, KernelTable, Object, Outcome, PreparedKernel,
    ROption, Table, guard,
};

use crate::Call;
use crate::kernel::{Kernel, Request};

extern "C" fn prepare<K: Kernel>(
    _: Item,
    request: &KernelRequest<'_>,
) -> Outcome<ROption<PreparedKernel>> {
    let flags = KernelFlags::NONE.with(KernelFlags::IN_PLACE, K::IN_PLACE);
    guard(|| {
        if request.device != K::DEVICE {
            return Ok(ROption::RNone);
        }
        let kernel = K::prepare(&Request(request))?;
        Ok(kernel.map(|kernel| PreparedKernel { state: Object::new(kernel), flags }).into())
    })
}

unsafe extern "C" fn run<K: Kernel>(state: &Object, call: &KernelCall<'_>) -> Outcome<()> {
    // SAFETY: the host's promise, and it lends valid tensors.
    let (kernel, call) = unsafe { (state.get::<K>(), Call::new(call)) };
    guard(|| kernel.run(&call).and_then(|()| call.complete()))
}

pub(crate) fn table<K: Kernel>() -> Table {
    Table::new(KernelTable { prepare: prepare::<K>, run: run::<K> }.leak_into_prefix())
}
