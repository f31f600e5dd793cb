//! For operators that call back into a frontend, or pass state from forward to backward.

use std::any::Any;
use std::sync::Arc;

pub use remx_abi::{CallbackList, CustomOp};
use remx_abi::{CallbacksRef, Object, Result, error};

use crate::arrays::Array;
use crate::host::HostTable;
use crate::{Call, Port};

static CALLBACKS: HostTable<CallbacksRef> = HostTable::new();

/// What `MXCustomOpRegister` was given for this name.
pub fn custom_op(op_type: &str) -> Result<Option<CustomOp>> {
    Ok(CALLBACKS.get()?.custom_op()(op_type.into()).into())
}

/// True once the frontend has begun to exit. Its delete callbacks may be gone by then.
pub fn is_shutting_down() -> bool {
    CALLBACKS.get().is_ok_and(|callbacks| callbacks.is_shutting_down()())
}

/// Attached state. The owner comes first, so that any plugin can tell whether it is its own.
#[repr(C)]
struct Attachment {
    owner: usize,
    state: Arc<dyn Any + Send + Sync>,
}

fn this_plugin() -> usize {
    (&raw const CALLBACKS).addr()
}

impl Call<'_> {
    /// An operand as a whole array, if the operator is [`reentrant`](crate::Signature::reentrant) or
    /// the call has a sparse operand. Taking an output this way counts as filling it. An operand cannot
    /// be taken both as an array and as a slice.
    pub fn array(&self, port: Port) -> Result<Array> {
        let lease = self.lend_as_array(port)?;
        let mut array = self.operand(port)?;
        array.1 = lease;
        Ok(array)
    }

    pub(crate) fn operand(&self, port: Port) -> Result<Array> {
        // SAFETY: the frame is valid during the call, and the handle that comes back is ours.
        let handle = unsafe { CALLBACKS.get()?.operand()(self.frame()?, self.position(port)) };
        handle.into_result().map(Array::own)
    }

    /// Keeps the kernel's own calls of operators away from an operand.
    pub(crate) fn withdraw(&self, port: Port) -> Result<()> {
        let withdraw = CALLBACKS.get()?.withdraw().ok_or_else(|| error!("upgrade remx"))?;
        // SAFETY: the frame is valid during the call.
        unsafe { withdraw(self.frame()?, self.position(port)) };
        Ok(())
    }

    /// Keeps `state` for the backward kernel of this call. The operator must be
    /// [`stateful`](crate::Signature::stateful).
    pub fn save_state<T: Send + Sync + 'static>(&self, state: Arc<T>) -> Result<()> {
        let output = self.output_count();
        let attachment = Object::new(Attachment { owner: this_plugin(), state });
        // SAFETY: the frame is valid during the call.
        unsafe { CALLBACKS.get()?.attach()(self.frame()?, output, attachment) }
            .into_result()
            .map_err(|_| error!("only a stateful operator can save state"))
    }

    /// In a backward kernel, what the forward call gave to [`Call::save_state`].
    pub fn saved_state<T: Send + Sync + 'static>(&self) -> Result<Arc<T>> {
        let input = self.input_count();
        // SAFETY: the frame is valid during the call, and so is the object. Every attachment
        // starts with its owner, and one of ours is an `Attachment`.
        let state = unsafe {
            let object = CALLBACKS.get()?.attached()(self.frame()?, input).as_ref();
            let ours = object.filter(|object| *object.get::<usize>() == this_plugin());
            ours.map(|object| object.get::<Attachment>().state.clone())
        };
        let state = state.and_then(|state| state.downcast().ok());
        state.ok_or_else(|| error!("the state of the forward pass is missing"))
    }
}
