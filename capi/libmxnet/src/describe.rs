//! What an operator is made of, for exporters.

use std::ffi::{c_char, c_int};

use remx_runtime::graph::describe_call;

use crate::ffi::{Out, Text, slot};
use crate::library::with_plugins;

/// Describes a call in prediction without making it. Both texts are JSON objects.
///
/// The request has `operator`, `attrs`, `inputs` (each a `shape` and a `dtype`), and may have `outputs`
/// where those do not follow. The answer has `outputs`, and the `formula` of an expression or the
/// `body` of a composition. With `"lower": true`, a kernel's lowering counts as its body.
#[unsafe(no_mangle)]
extern "C" fn RemxDescribeCall(request: Text, answer: Out<*const c_char>) -> c_int {
    with_plugins(|| {
        let text = describe_call(request.get()?)?;
        answer.set(slot!().text(text))
    })
}
